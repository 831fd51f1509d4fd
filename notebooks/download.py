# %% [markdown]
# # Data and checkpoints
#
# This stage finds or fetches everything that the selected tables need. Missing data, missing
# weights and lack of disk space are reported together, before any long work.
#
# DVC does not track the images. It tracks *manifests*: checksums of each set's files and pixels,
# the libraries' releases, and each method's runs. They stay the same while nothing changes, so this
# stage always runs and the later ones only when they must. A generated image is
#
# $$x' = \operatorname{corrupt}(x;\ \text{corruption},\ \text{severity},\ \text{its own seed})$$
#
# so it is the same whichever run asks for it, in whatever batch.

# %% tags=["parameters"]
scale = "quick"

# %%
from shiftlab.report import style
from shiftlab.stages import download, pages
from shiftlab.study.study import Study

style.use()
study = Study.load(scale=scale)
datasets = download.run(study)

# %% [markdown]
# ## What the images look like
#
# Test images of each set. In a corrupted set, the corruption changes along the row.

# %%
pages.samples(study)

# %% [markdown]
# ## What was found
#
# Only a set marked `official` can reproduce a published number.

# %%
datasets
