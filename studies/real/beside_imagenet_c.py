"""Set the `photos` scale's errors beside the CFA paper's Table 10. Run it in the study's folder."""

import pandas as pd

from shiftlab.papers import cfa
from shiftlab.report import published
from shiftlab.report.conditions import spoken
from shiftlab.report.results import Results
from shiftlab.study.study import Study


def printed(corruption: str) -> float:
    cell = published.lookup("cfa_10", cfa.need("cfa_10", "source", corruptions=(corruption,)))
    assert cell is not None
    return cell.mean


runs = Results.load(Study.load(scale="photos")).frame
runs = runs[runs.data == "photos_generated"].set_index("corruption")
table = pd.DataFrame({"Ours": runs.error, "Published": runs.index.map(printed)})
table["Difference"] = table.Ours - table.Published
# The photographs are easier than ImageNet's validation set, so the mean difference is no fault.
standard_error = (runs.error * (100 - runs.error) / runs.images) ** 0.5
table["z"] = (table.Difference - table.Difference.mean()) / standard_error
correlation = table.Ours.corr(table.Published, method="spearman")
table.loc["mean"] = table.drop(columns="z").mean()

table = table.rename(index=spoken).rename_axis("Corruption").astype(object)
formats = ("", ".1f", ".1f", "+.1f", "+.1f")
print(table.where(table.notna(), None).to_markdown(floatfmt=formats))
print(f"\nRank correlation: {correlation:.2f}")
