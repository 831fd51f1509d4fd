# %% [markdown]
# # A replication of class-conditional feature alignment
#
# Kojima, Matsuo and Iwasawa (IJCAI 2022) propose CFA, which adapts a vision transformer to shifted
# images without labels. We put their claims to our own runs, and keep their numbering of tables
# and figures.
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
report.verdicts("cfa")

# %% [markdown]
# ## The methods
#
# A model trained on clean images meets a stream of shifted ones. It sees each image once, in
# shuffled batches. Each arrow runs from what a method measures to what it changes. Tent, PL and
# SHOT-IM sharpen the model's own predictions, which can entrench its mistakes. TFA(-) and CFA have
# a fixed target instead: statistics of the features on the source data.

# %%
schematic.draw(
    ["Image", "Norm layers", "Features", "Classifier", "Predictions"],
    {
        ("t3a", "T3A"): [("Features", "prototypes of confident images", "Classifier")],
        ("tent", "Tent"): [("Predictions", "entropy", "Norm layers")],
        ("pl", "PL"): [("Predictions", "its own labels", "Norm layers")],
        ("shot_im", "SHOT-IM"): [("Predictions", "entropy and diversity", "Norm layers")],
        ("tfa", "TFA(-)"): [("Features", "mean and covariance", "Norm layers")],
        ("cfa", "CFA"): [("Features", "moments and class means", "Norm layers")],
    },
)
report.methods("t3a", "tent", "pl", "shot_im", "tfa", "cfa")

# %% [markdown]
# Here $B$ is the batch size, $p_i$ an image's predicted probabilities, and $f$ its features. The
# marks $s$ and $t$ stand for source and target. CFA-F keeps only CFA's first term, and CFA-C its
# second.
#
# ## Does CFA beat the other methods?
#
# This is the paper's main result. It covers corruptions, digits from another source, and sketches.

# %%
report.show(report.table("cfa_02"))

# %%
report.figure("cfa_fig2")

# %%
report.figure("cfa_fig4")

# %%
report.figure("cfa_fig5")

# %% [markdown]
# ## Is its gain spread over the corruptions?
#
# A mean can hide a method that wins only once. These lines draw each method's gain over Source, on
# the table's first target. A row of one colour is a gain that does not depend on the corruption.

# %% tags=["example"]
import seaborn as sns

runs = report.runs("cfa_02").query("corruption != ''")
if "source" in runs["method"].array:
    runs = runs[runs["column"] == runs["column"].iloc[0]]
    errors = runs.pivot_table("error", "method", "corruption", sort=False)
    gains = errors.loc["source"] - errors.drop("source")
    axes = sns.heatmap(gains, annot=True, fmt=".1f", center=0, cmap="PuOr", cbar=False)
    axes.set(title="Gain over Source, in points", xlabel="", ylabel="")
    axes.tick_params(axis="y", rotation=0)

# %% [markdown]
# ## Which parameters are safe to adapt?
#
# The paper recommends the layer norms. CFA's loss gives the classifier no gradient, so its Feature
# and All rows are equal.

# %%
report.show(report.table("cfa_01"))

# %% [markdown]
# ## Does it work on other backbones?
#
# CFA reads only the input of the last linear layer, so it applies to any classifier. With batch
# normalisation, part of any method's gain comes from using the test batch's statistics.

# %%
report.show(report.table("cfa_03"))

# %%
report.figure("cfa_fig6")

# %% [markdown]
# ## Does it last as the shift grows?
#
# The harder the shift, the less a model's own predictions can be trusted. The paper goes beyond the
# usual severities with stronger noise, to show where Tent breaks down.

# %%
report.show(report.table("cfa_04"))

# %%
report.show(report.table("cfa_07"))

# %%
report.figure("cfa_fig3")

# %% [markdown]
# ## Does it need tuning?
#
# There are no labels at test time to tune with, so a flatter line is a safer method.

# %%
report.figure("cfa_fig1")

# %% [markdown]
# ## Which of its parts matter?
#
# These take CFA apart: its two terms, the number of moments, and the normalisation that bounds the
# features. TFA(-) gets a fair chance too, with several weights.

# %%
report.show(report.table("cfa_05"))

# %%
report.show(report.table("cfa_06"))

# %% [markdown]
# ## Limits
#
# Every method keeps the paper's settings, which were chosen for its models and not for ours. Each
# source model is trained once. The model is reset for each corruption, so nothing here speaks of
# long or ordered streams.

# %%
report.links()

# %% [markdown]
# ## Appendix: the models, and the tables by corruption

# %%
for name in report.unshown("cfa"):
    report.show(report.table(name))
