"""A released name of `shiftlab.cli.main`, which users' programs import."""

from shiftlab.cli.main import app, main

__all__ = ["app", "main"]
