# %% [markdown]
# # Why does feature alignment work?
#
# CFA pulls a stream's features back to their statistics on the source images. NEO only centres
# them, and needs no source images and no gradient. What does each depend on?
#
# This notebook makes a small study of its own, with the ViT that shiftlab ships for CIFAR-10. It
# downloads CIFAR-10 and the ViT's backbone, and takes about eight minutes on two cores.

# %% tags=["parameters"]
folder = "why_it_works_study"
images = 1024
seeds = [1, 2]

# %% [markdown]
# ## Three curves
#
# One line of `vary` gives each comparison a column for every value.

# %%
import subprocess
from pathlib import Path

comparisons = f"""
comparisons:
  source_images:
    <<: &shared
      model: vit_ti16_cifar10
      targets: [cifar10_generated]
      corruptions: [contrast]
      images: {images}
      seeds: {seeds}
      methods: [source, neo, cfa]
    batch_size: 16
    vary: {{stats_images: [16, 128, 1024]}}
  batch_size: {{<<: *shared, stats_images: 1024, vary: {{batch_size: [4, 16, 64]}}}}
  imbalance: {{<<: *shared, stats_images: 1024, batch_size: 16, vary: {{imbalance: [1, 10, 100]}}}}
scales:
  small: {{tables: [own], roles: {{}}, grid: {{}}}}
"""
subprocess.run(["shiftlab", "init", folder], check=True, capture_output=True)
params = Path(folder, "params.yaml")
head = params.read_text().split("\ncomparisons:")[0]
params.write_text(head.replace("scale: quick", "scale: small") + comparisons)
subprocess.run(["dvc", "repro", "--quiet"], cwd=folder, check=True, capture_output=True)

# %% [markdown]
# The report in that folder now has a figure `own_NAME_curve` for each. To draw your own, start from
# a table's runs. The bands are the deviation over seeds.

# %%
import seaborn as sns
from matplotlib import pyplot as plt

import shiftlab

across = {"source_images": "stats_images", "batch_size": "batch_size", "imbalance": "imbalance"}
figure, panels = plt.subplots(1, 3, figsize=(10, 3), sharey=True, layout="constrained")
for axes, (table, key) in zip(panels, across.items(), strict=True):
    runs = shiftlab.load_runs(folder, table=table).reset_index()
    runs[key] = runs["column"].str.removeprefix(f"{key} ")
    sns.lineplot(runs, x=key, y="error", hue="row", marker="o", errorbar="sd", sort=False, ax=axes)
    axes.set(ylabel="Error (%)")
    axes.legend()

# %% [markdown]
# Only CFA reads source images, so the other two lines are flat on the left. Smaller batches give
# CFA more updates and noisier moments. Both methods assume the source's mix of classes, so compare
# each with Source as the imbalance grows.
#
# ## The features, before and after
#
# These are the same images, along the two main axes of their clean features, coloured by class.

# %%
import torch

study = shiftlab.open_study(folder)
runs = shiftlab.load_runs(folder, table="batch_size").query("batch_size == 16 and seed == 1")
source = shiftlab.adapt(study.model("vit_ti16_cifar10"), "source")
first = {"images": images, "batch_size": 512}
clean, labels = next(study.batches("vit_ti16_cifar10", "cifar10", **first))
shifted, _ = next(study.batches("vit_ti16_cifar10", "cifar10_generated", "contrast", **first))

features = {"Clean": source.features(clean), "Shifted": source.features(shifted)}
for run, name in runs["row"].items():
    features[f"Shifted, after {name}"] = study.replay(run).features(shifted)

centred = features["Clean"] - features["Clean"].mean(0)
directions = torch.linalg.svd(centred, full_matrices=False).Vh[:2].T
figure, panels = plt.subplots(1, 4, figsize=(10, 2.8), sharex=True, sharey=True)
for axes, (title, f) in zip(panels, features.items(), strict=True):
    axes.scatter(*(f @ directions).T.cpu(), c=labels.cpu(), cmap="tab10", s=6)
    axes.set(title=title, xticks=[], yticks=[])
