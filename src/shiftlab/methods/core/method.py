"""The three names that a method's file imports.

A method extends `Method`, or `GradientMethod` if it needs an optimiser, and overrides only what
is new in it:

    replace_layers()        change the model, once, before its weights are noted as the source's
    start()                 create its state; runs when it is made and at every reset
    step(images, labels)    adapt to one batch and return the logits to score
    loss(batch)             what a gradient method minimises; None skips the step
    parameter_groups()      what a gradient method moves
    freeze_into(twin)       write its state into the weights of a copy, for `frozen`
"""

from shiftlab.methods.core.batch import Batch
from shiftlab.methods.core.gradient import GradientMethod
from shiftlab.methods.core.loop import Method

__all__ = ["Batch", "GradientMethod", "Method"]
