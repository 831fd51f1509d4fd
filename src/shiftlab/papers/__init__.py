"""Every table and figure, declared once: the runs that it needs and what its parts are called."""

from shiftlab.papers import cfa, figures, later, nhl
from shiftlab.papers.declare import Item

ITEMS: tuple[Item, ...] = (*cfa.TABLES, *nhl.TABLES, *later.TABLES, *figures.FIGURES)
