"""A released name of `shiftlab.study.study`, which users' programs import."""

from shiftlab.study.study import Study

__all__ = ["Study"]
