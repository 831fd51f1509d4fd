"""Folders of image files: their listing, labels and decoding."""
