"""A run: its specification, the store of finished ones, and the executor."""
