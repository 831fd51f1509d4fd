# %% [markdown]
# # Adaptation
#
# A *run* starts from the source weights and passes once over one target stream, predicting each
# batch and adapting as it goes. Its error over the $N$ images is
#
# $$\text{error} = \frac{100}{N} \sum_{i=1}^{N} [\hat{y}_i \ne y_i]$$
#
# Labels serve this score alone, unless the method is the oracle. This page covers one method's
# runs, for all the selected tables.

# %% tags=["parameters"]
scale = "quick"
method = "cfa"

# %%
from IPython.display import Markdown

from shiftlab.report import style
from shiftlab.report.results import Results
from shiftlab.stages import adapt, pages
from shiftlab.study.study import Study

style.use()
study = Study.load(scale=scale)
Markdown(pages.description(study, method))

# %% [markdown]
# ## Runs
#
# A run that the store already holds, for the same code, weights, data and settings, is not
# computed again.

# %%
adapt.run(study, method)
results = Results.load(study, method)

# %% [markdown]
# The `figures` stage sorts these runs into the tables. `shiftlab plan --settings` says where each
# setting came from.

# %%
pages.settings(results)

# %% [markdown]
# ## Error along the stream
#
# The plots show the model, target and settings that have the most runs. A line that falls shows a
# model recovering from the shift, and one that rises a model making itself worse. The first few
# batches are noisy.

# %%
runs = pages.main_runs(results)
pages.curves(runs)

# %% [markdown]
# ## What was found
#
# Source is the same model without adaptation, so a bar that is shorter than Source's is a gain.
# The table covers all the method's runs, whatever their settings.

# %%
pages.against_source(study, runs)
pages.summary(results)
