# %% [markdown]
# # Class-conditional feature alignment
#
# CFA (Kojima, Matsuo and Iwasawa, IJCAI 2022) stores statistics of a network's last features on
# its source data. At test time it adapts the normalisation layers so that each batch's features
# match them: the central moments over all classes (CFA-F), and the mean of each predicted class
# (CFA-C).
#
# This page follows the paper's argument, and keeps its numbering of tables and figures. The
# prose says what the paper reports and what to look for. Each caption says what was run here.

# %% tags=["parameters"]
scale = "quick"

# %%
from shiftlab.report.reader import Reader

report = Reader(scale)
report.setting()

# %% [markdown]
# ## The claims
#
# Each of the paper's main claims is put to this study's own runs.

# %%
report.claims("cfa")

# %% [markdown]
# ## The shifts
#
# A model trained on clean images meets corrupted ones, digits from another source, or images in
# another style. It sees each test image once, in shuffled batches and without labels.

# %%
report.figures("cfa_2", "cfa_4", "cfa_5")

# %% [markdown]
# ## Methods compared
#
# This is the paper's main result. Tent, PL and SHOT-IM sharpen the network's own outputs, which
# can entrench its mistakes. The feature-aligning methods have a fixed target from the source
# instead. T3A changes only the classifier, without gradients.

# %%
report.tables("cfa_02", "cfa_12")

# %% [markdown]
# ## Which parameters to adapt
#
# The paper finds that the layer norms are a safe choice for every loss. Look for what happens to
# Tent and PL when all of the network may move. CFA's loss gives the classifier no gradient, so its
# Feature and All rows are equal.

# %%
report.tables("cfa_01", "cfa_10", "cfa_11")

# %% [markdown]
# ## Other backbones
#
# CFA reads only the input of the last linear layer, so it applies to any classifier. On a network
# with batch normalisation, part of any method's gain comes from using the test batch's statistics.

# %%
report.figures("cfa_6")
report.tables("cfa_03", "cfa_13", "cfa_14", "cfa_15")

# %% [markdown]
# ## Severity
#
# The harder the shift, the less a model's own predictions can be trusted. The paper goes beyond
# the usual severities with stronger noise, to show where Tent breaks down.

# %%
report.tables("cfa_04", "cfa_16")
report.figures("cfa_3")
report.tables("cfa_07")

# %% [markdown]
# ## Sensitivity
#
# There are no labels at test time to tune with, so a method must work over a range of settings. A
# flatter line is a safer method.

# %%
report.figures("cfa_1")
report.tables("cfa_17")

# %% [markdown]
# ## Ablations
#
# These take CFA apart: its two terms, the number of moments, and the normalisation that bounds the
# features. TFA(-) matches the mean and covariance of raw features, and is tried with several
# weights.

# %%
report.tables("cfa_05", "cfa_18", "cfa_06")

# %% [markdown]
# ## The models
#
# Where each backbone comes from, how good it is on clean images, and the input that it expects.

# %%
report.tables("cfa_08", "cfa_09")
