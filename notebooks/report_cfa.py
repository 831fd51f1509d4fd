# %% [markdown]
# # A replication of class-conditional feature alignment
#
# Kojima, Matsuo and Iwasawa (IJCAI 2022) propose CFA, which adapts a vision transformer to shifted
# images without labels. We put their claims to our own runs, and keep their numbering of tables
# and figures. Every sentence about a result is computed from that result.
#
# ## Findings

# %% tags=["parameters"]
scale = "real"

# %%
from shiftlab.report import schematic, style
from shiftlab.report.reader import Reader

style.use()
report = Reader(scale, "cfa")
report.findings()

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
report.show("cfa_02", "cfa_fig2", "cfa_fig4", "cfa_fig5")

# %% [markdown]
# ## Is its gain spread over the corruptions?
#
# A mean can hide a method that wins only once. These lines draw each method's gain over Source.
# Edit them, or start from `shiftlab.load_runs(scale=scale)`, which has every run and its settings.

# %% tags=["example"]
import pandas as pd
import seaborn as sns

runs = pd.read_csv(report.folder / "tables/headline.csv").query("paper == 'cfa'")
errors = runs.pivot_table("error", "method", "corruption", sort=False)
if "Source" in errors.index:
    gains = errors.loc["Source"] - errors.drop("Source")
    axes = sns.heatmap(gains, annot=True, fmt=".1f", center=0, cmap="PuOr", cbar=False)
    axes.set(title="Gain over Source, in points", xlabel="", ylabel="")
    axes.tick_params(axis="y", rotation=0)

# %% [markdown]
# ## Which parameters are safe to adapt?
#
# The paper recommends the layer norms. CFA's loss gives the classifier no gradient, so its Feature
# and All rows are equal.

# %%
report.show("cfa_01")

# %% [markdown]
# ## Does it work on other backbones?
#
# CFA reads only the input of the last linear layer, so it applies to any classifier. With batch
# normalisation, part of any method's gain comes from using the test batch's statistics.

# %%
report.show("cfa_backbones", "cfa_03", "cfa_fig6")

# %% [markdown]
# ## Does it last as the shift grows?
#
# The harder the shift, the less a model's own predictions can be trusted. The paper goes beyond the
# usual severities with stronger noise, to show where Tent breaks down.

# %%
report.show("cfa_04", "cfa_07", "cfa_fig3")

# %% [markdown]
# ## Does it need tuning?
#
# There are no labels at test time to tune with, so a flatter line is a safer method.

# %%
report.show("cfa_rate", "cfa_clipping", "cfa_fig1")

# %% [markdown]
# ## Which of its parts matter?
#
# These take CFA apart: its two terms, the number of moments, and the normalisation that bounds the
# features. TFA(-) gets a fair chance too, with several weights.

# %%
report.show("cfa_both_terms", "cfa_normalised", "cfa_05", "cfa_06")

# %% [markdown]
# ## Limits
#
# Every method keeps the paper's settings, which were chosen for its models and not for ours. Each
# source model is trained once. The model is reset for each corruption, so nothing here speaks of
# long or ordered streams.

# %%
report.limits()

# %% [markdown]
# ## Appendix: the models, and the tables by corruption

# %%
report.appendix()
