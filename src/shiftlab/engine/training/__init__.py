"""Training a source model by its recipe."""
