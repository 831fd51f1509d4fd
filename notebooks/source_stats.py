# %% [markdown]
# # Source statistics
#
# Feature alignment needs to know what the features looked like before the shift. With $f$ the
# input of the last linear layer, standardised over its $D$ entries and squashed,
#
# $$h = \tanh \frac{f - \operatorname{mean}(f)}{\sqrt{\operatorname{var}(f) + 10^{-5}}}$$
#
# one pass over the source's training images gives the mean, the central moments and the mean of
# each class:
#
# $$M_1 = \frac{1}{n} \sum_i h_i \qquad M_k = \frac{1}{n} \sum_i (h_i - M_1)^k \qquad
# \mu_c = \frac{1}{n_c} \sum_{i:\, y_i = c} h_i$$
#
# The moment file also holds the same of raw $f$, the covariance that TFA(-) matches, and EATA's
# Fisher information. It names its checkpoint, and is refused with any other.

# %% tags=["parameters"]
scale = "quick"

# %%
from shiftlab.report import style
from shiftlab.stages import pages, source_stats
from shiftlab.study.study import Study

style.use()
study = Study.load(scale=scale)
models = source_stats.run(study)

# %% [markdown]
# ## What was found
#
# The plots show what CFA pulls a target batch towards: the moments on the left, and on the right
# the centre of each class.

# %%
pages.moments(study, models)
