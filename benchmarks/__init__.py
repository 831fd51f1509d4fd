"""shiftlab against the plain loop, measured in one run: `python -m benchmarks`."""
