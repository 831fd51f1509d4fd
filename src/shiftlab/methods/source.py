"""The baseline: no adaptation."""

from shiftlab.methods.core.method import Method


class Source(Method):
    r"""The source model as it was trained, with BatchNorm's stored statistics.

    $$\hat y = \arg\max_c z_c(x;\, \theta_0)$$

    An image's prediction depends neither on its batch nor on the order of the stream.
    """

    title = "Source"
