"""Data sets: their specifications, readers and corruptions, and the cache of their pixels."""
