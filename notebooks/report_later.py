# %% [markdown]
# # Later methods and harder streams
#
# Do CFA and NHL hold up beside the methods that came after them, and on streams that neither paper
# tries? Both papers shuffle one corruption at a time, and reset the model in between. A continual
# stream runs through the corruptions with no reset, and a mixed one pools them. In a sorted or
# Dirichlet stream the classes arrive in runs, so that a batch no longer resembles the source.
#
# Each table is a data frame of mean errors in percent, so lower is better.

# %% tags=["parameters"]
scale = "real"

# %%
from shiftlab.report import schematic, style
from shiftlab.report.reader import Report

style.use()
report = Report.load(scale)
report.links()

# %% [markdown]
# ## The methods
#
# Most later methods guard Tent's update, by choosing the images that it learns from or by pulling
# the weights back to the source. A few train nothing. Each arrow runs from what a method measures
# to what it changes. The page of all the methods has each one's equation and cost.

# %%
schematic.draw(
    ["Image", "Norm layers", "Features", "Classifier", "Predictions"],
    {
        ("eata", "EATA"): [("Predictions", "entropy of reliable, novel images", "Norm layers")],
        ("roid", "ROID"): [
            ("Predictions", "weighted loss, and a pull to the source", "Norm layers")
        ],
        ("lame", "LAME"): [("Features", "agreement with neighbours", "Predictions")],
    },
)
report.methods("eata", "roid", "lame")

# %% [markdown]
# ## Does CFA still lead?
#
# Eight later methods meet the same transformer and the same streams as CFA, each with its authors'
# settings. A method that collapses under a few corruptions can lead under the others, so read the
# second table beside the first.

# %%
report.show(report.table("benchmark_04"))

# %%
report.show(report.table("benchmark_05"))

# %% [markdown]
# ## Do our corruptions and methods match other people's?
#
# A published checkpoint meets our generated corruptions, unadapted and then under five methods.

# %%
report.show(report.table("generated_01"))

# %%
report.show(report.table("benchmark_01"))

# %% [markdown]
# ## Which method is best on which stream?

# %%
report.show(report.table("benchmark_02"))

# %%
report.figure("benchmark_fig1")

# %% [markdown]
# ## Do they drift along a continual stream?
#
# A method that drifts does well at first, and then climbs above Source. Slow collapse shows only
# when the shifts recur.

# %%
report.figure("benchmark_fig2")

# %% [markdown]
# ## Do they forget, and can they keep up?
#
# Adapting can cost accuracy on clean images. Under a deadline, a costly method learns from fewer
# batches.

# %%
report.show(report.table("benchmark_03"))

# %% [markdown]
# ## How do they fare on the papers' own networks?
#
# A scale that selects `later` runs each method on six kinds of stream, and counts what it costs. A
# method that rarely steps is cheap, and scores much like the model that it started from.

# %%
report.everything_of("later")

# %% [markdown]
# ## Limits
#
# Each method keeps published settings, and several of those were made for ImageNet. None is tuned
# here, so a method's rank says how it fares as shipped, and not how well it could do.

# %% [markdown]
# ## Appendix

# %%
for name in report.unshown("benchmark", "generated"):
    report.show(report.table(name))
