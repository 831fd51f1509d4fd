# %% [markdown]
# # Later methods and harder streams
#
# Do CFA and NHL hold up beside the methods that came after them? Here they meet EATA, SAR, DeYO
# and ROID on the same checkpoints and the same images. None of this is in either paper.
#
# NORM, DUA and NHL are made for convolutional networks with batch normalisation, so they are left
# out on the transformer.

# %% tags=["parameters"]
scale = "quick"

# %%
from shiftlab.report.reader import Reader

report = Reader(scale)
report.setting()

# %% [markdown]
# ## Error on each stream
#
# Both papers shuffle one corruption at a time and reset the model in between. A continual stream
# runs through the corruptions with no reset. A mixed stream pools them. A Dirichlet stream lets
# classes arrive in runs, so that a batch no longer resembles the source. Small batches leave
# little from which to estimate a statistic. A bar that passes the dotted line did worse than no
# adaptation.

# %%
report.figures("later_1")
report.tables("later_01")
report.figures("later_2")
report.tables("later_02")

# %% [markdown]
# ## Error along the continual stream
#
# A method that drifts does well at first, and then climbs above Source. Each point is the error of
# one batch, or of a few neighbours on a long stream.

# %%
report.figures("later_5", "later_6")

# %% [markdown]
# ## Time and memory
#
# Several later methods learn only from the images that pass a filter. One that rarely steps is
# cheap, and scores much like the model that it started from, so read its error together with its
# share of steps.

# %%
report.figures("later_3")
report.tables("later_03")
report.figures("later_4")
report.tables("later_04")
