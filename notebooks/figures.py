# %% [markdown]
# # Tables, figures and verdicts
#
# This stage turns the run records into the report. It adapts no model, so changing how something
# is drawn reruns this stage alone. The result is read from the [front page](../README.md).

# %% tags=["parameters"]
scale = "quick"

# %%
from shiftlab.report.build import write_report
from shiftlab.report.reader import Report
from shiftlab.report.results import Results
from shiftlab.study.study import Study

study = Study.load(scale=scale)
results = Results.load(study)
report = write_report(results)
print(f"Runs: {len(results.done):,}. Tables: {len(report.tables)}. Figures: {len(report.figures)}.")

# %% [markdown]
# ## The headline

# %%
Report(results, kept_in="notebooks").figure("headline")

# %% [markdown]
# ## What was found
#
# Mean error in percent on the main comparisons, and the number of claims with each verdict.
# `dvc metrics show` reports the same.

# %%
report.metrics
