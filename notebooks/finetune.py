# %% [markdown]
# # Source models
#
# A model with a recipe is trained on the labelled training split $\mathcal{S}$ of its source:
#
# $$\min_\theta\ \frac{1}{|\mathcal{S}|} \sum_{(x, y) \in \mathcal{S}} -\ln p_\theta(y \mid x)$$
#
# TTT's models add the loss of telling how an image was turned, and AugMix adds a consistency term.
# A model without a recipe is used as published, and one that ships with the result of its training
# is not trained again. Each becomes one weights file, which also records the normalisation that its
# inputs need. No target image is seen here.

# %% tags=["parameters"]
scale = "quick"

# %%
from shiftlab.report import style
from shiftlab.stages import finetune, pages
from shiftlab.study.study import Study

style.use()
study = Study.load(scale=scale)
cards = finetune.run(study)

# %% [markdown]
# ## Training
#
# A shipped model's curve was recorded when it was trained. This stage does not train it again.

# %%
pages.training(study, cards)

# %% [markdown]
# ## What was found
#
# The clean error is measured on the source's own test split. Where a paper gives one, it stands
# beside ours.

# %%
pages.models(study, cards)
