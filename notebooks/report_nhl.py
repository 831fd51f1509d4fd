# %% [markdown]
# # A replication of neuro-modulated Hebbian learning
#
# Tang et al. (CVPR 2023) propose NHL, which adapts a network's first convolution without any loss.
# We put their claims to our own runs. Tables marked S are their supplement's, and those marked M
# stand for their main paper's.
#
# Each table is a data frame of mean errors in percent, so lower is better. Change its line to sort
# it, or start from `report.runs(name)`, which has the runs behind each cell.
#
# ## Do the claims hold?

# %% tags=["parameters"]
scale = "real"

# %%
from shiftlab.report import schematic, style
from shiftlab.report.reader import Report

style.use()
report = Report.load(scale)
report.verdicts("nhl")

# %% [markdown]
# ## The methods
#
# Each arrow runs from what a method measures to what it changes. In NHL, the first layer's filters
# compete for each image patch, and move towards the patches that they win. A “neuro-modulator” then
# tunes the next layers on the entropy of the predictions. Tent and NHL also normalise by the test
# batch, so NORM is the baseline that their learning has to beat.

# %%
schematic.draw(
    ["Image", "First layer", "Early stages", "Norm layers", "Features", "Predictions"],
    {
        ("norm", "NORM"): [("Early stages", "the batch's statistics", "Norm layers")],
        ("dua", "DUA"): [("Early stages", "running statistics", "Norm layers")],
        ("ttt", "TTT"): [("Features", "how the image was turned", "Early stages")],
        ("tent", "Tent"): [("Predictions", "entropy", "Norm layers")],
        ("nhl", "NHL"): [
            ("Image", "Hebbian rule", "First layer"),
            ("Predictions", "entropy", "Early stages"),
        ],
    },
)
report.methods("norm", "dua", "ttt", "tent", "nhl")

# %% [markdown]
# ## Does NHL beat the other methods under corruption?
#
# NHL differs from Tent in four ways: the Hebbian step, the layers, the optimiser's rate, and
# scoring after the update. The row “Tent, set up as NHL” has the last three, so it shows where any
# lead comes from.

# %%
report.show(report.table("nhl_m1"))

# %%
report.show(report.table("nhl_m2"))

# %%
report.show(report.table("nhl_m3"))

# %% [markdown]
# ## Is its gain spread over the corruptions?
#
# These lines draw each method's gain over NORM, on the first benchmark. Where NHL's row equals that
# of Tent set up as NHL, the Hebbian step adds nothing.

# %% tags=["example"]
import seaborn as sns

runs = report.runs("nhl_m1").query("column == 'Mean' and method != 'source'")
if "norm" in runs["method"].array:
    norm = runs.query("method == 'norm'").iloc[0]
    runs = runs[runs["model"] == norm["model"]]
    errors = runs.pivot_table("error", "row", "corruption", sort=False)
    gains = errors.loc[norm["row"]] - errors.drop(norm["row"])
    axes = sns.heatmap(gains, annot=True, fmt=".1f", center=0, cmap="PuOr", cbar=False)
    axes.set(title="Gain over NORM, in points", xlabel="", ylabel="")
    axes.tick_params(axis="y", rotation=0)

# %% [markdown]
# ## What does the Hebbian step add?
#
# Rows that differ only in that step isolate its effect; this ablation is ours. The temperature τ
# sets how sharply the filters compete.

# %%
report.show(report.table("nhl_m5"))

# %%
report.show(report.table("nhl_s3"))

# %%
report.figure("nhl_figs2")

# %% [markdown]
# ## Does it help under milder corruption?
#
# There is less to gain here, and adaptation can do harm.

# %%
report.show(report.table("nhl_s4"))

# %%
report.show(report.table("nhl_s5"))

# %%
report.show(report.table("nhl_s6"))

# %% [markdown]
# ## Does it carry over to another style of digits?

# %%
report.show(report.table("nhl_m4"))

# %%
report.figure("nhl_figs1")

# %% [markdown]
# ## What does it cost?
#
# Times depend on the hardware, so compare the methods with one another.

# %%
report.show(report.table("nhl_s2"))

# %% [markdown]
# ## Limits
#
# No official code is known, and the paper leaves several settings open. A claim that fails here may
# fail for our reading alone. We chose NHL's layers and not Tent's, which favours NHL. The rows of
# the M tables are assumed to mirror the supplement's. TTT needs a rotation branch, and so starts
# from a checkpoint of its own.

# %%
report.links()

# %% [markdown]
# ## Appendix: the tables by corruption

# %%
for name in report.unshown("nhl"):
    report.show(report.table(name))
