# %% [markdown]
# # Watch a model adapt
#
# Pick a corruption and a method, and run the cells again. This notebook is not a stage of the
# pipeline. It trains tiny models of its own on digits, and changes no result.

# %% tags=["parameters"]
scale = "quick"

# %%
from shiftlab.report import style
from shiftlab.stages.play import Playground
from shiftlab.study.study import Study

style.use()
play = Playground(Study.load(scale=scale), data="mnist5k_strong")

# %% [markdown]
# ## The shift
#
# Try `gaussian_noise`, `motion_blur`, `fog` or `contrast`, at a severity from 1 to 5.

# %%
play.shift("brightness", severity=5)

# %% [markdown]
# ## The error along the stream
#
# Try `tent`, `t3a`, `nhl` or any other method, or the path of one of your own. Each gets a model
# that suits it, unless you name a `model`. Further arguments are its settings. This stream makes
# only 32 updates, so a method that uses SGD gets 25 times its usual rate, unless you give `lr`.

# %%
adapted = play.adapt("cfa")

# %% [markdown]
# ## The features
#
# Each point is an image, coloured by its true digit. The shift drags the points away from where
# the clean images lie, and a method that works brings them back.

# %%
play.features(adapted)
