"""The runs and images behind each figure."""

from shiftlab.papers.declare import Figure

FIGURES: tuple[Figure, ...] = ()
