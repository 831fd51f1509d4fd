"""Weights files: ours, and other people's."""
