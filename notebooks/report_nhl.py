# %% [markdown]
# # Neuro-modulated Hebbian learning
#
# NHL (Tang et al., CVPR 2023) adapts a network's first convolution without any loss, by a soft
# Hebbian rule: filters compete for each image patch, and move towards the patches that they win. A
# neuro-modulator then tunes the next layers by minimising the entropy of the predictions.
#
# Tables and figures marked S are the supplement's. Those marked M stand for the main paper's, with
# rows assumed to mirror the supplement's. No official code is known, and the supplement leaves
# several settings open, so a claim that fails here may fail for this reading of the method alone.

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
report.claims("nhl")

# %% [markdown]
# ## The highest severity
#
# NORM only replaces the stored batch-normalisation statistics with the test batch's, so it is the
# baseline that a learning method has to beat. TTT needs a model trained with a rotation branch,
# and starts from a checkpoint of its own.

# %%
report.tables("nhl_m1", "nhl_m2", "nhl_m3")

# %% [markdown]
# ## Another style of digits
#
# The source model knows one style of digits, and adapts to others.

# %%
report.tables("nhl_m4")
report.figures("nhl_s1")

# %% [markdown]
# ## What the Hebbian step adds
#
# Rows that differ only in the Hebbian step isolate its effect. The temperature τ sets how sharply
# the filters compete. The feature maps show how far the step moves the first convolution, beside
# an oracle that trains it on the true labels.

# %%
report.tables("nhl_m5", "nhl_s3")
report.figures("nhl_s2")

# %% [markdown]
# ## Milder severities
#
# The same comparisons under weaker corruption, where there is less to gain and adaptation can do
# harm.

# %%
report.tables("nhl_s4", "nhl_s5", "nhl_s6")

# %% [markdown]
# ## Running time
#
# Times cover adaptation and prediction, without the loading of images. They depend on the
# hardware, so compare the methods with one another.

# %%
report.tables("nhl_s2")

# %% [markdown]
# ## Abbreviations
#
# The column headings of the tables above.

# %%
report.tables("nhl_s1")
