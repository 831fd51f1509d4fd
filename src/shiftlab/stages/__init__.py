"""The five stages, and the runner that executes their notebooks."""
