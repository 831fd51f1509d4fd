"""Backbones, checkpoints and training."""
