"""Data sets, corruptions and streams. Nothing here imports torch."""
