"""What some runs really were, in words fit for a caption."""

from collections.abc import Sequence

import pandas as pd

from shiftlab.papers.declare import Need
from shiftlab.report.results import Results
from shiftlab.report.tables.labels import listing


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spoken(corruption: str) -> str:
    """`jpeg_compression` as it reads in a sentence."""
    return corruption.replace("_", " ").replace("jpeg", "JPEG").replace("gaussian", "Gaussian")


def conditions(results: Results, needs: Sequence[Need]) -> str:
    """Such as "ViT-B/16 on ImageNet-C: 15 corruptions at severity 5, 50,000 images each, 3 seeds".

    At least one of the needs has been run.
    """
    study = results.study
    runs = pd.concat([results.of(need) for need in needs])
    models = [study.models.spec(name).label for name in runs["model"].unique()]
    data = listing(study.data.spec(name).label for name in runs["data"].unique())
    facts = []
    corruptions = {name for names in runs["corruption"] for name in names.split("+") if name}
    if corruptions:
        several = len(corruptions) > 1
        which = f"{len(corruptions)} corruptions" if several else spoken(*corruptions)
        levels = listing(str(level) for level in sorted(set(runs["severity"]) - {0}))
        facts.append(f"{which} at severity {levels}")
    sizes = runs["images"] // (runs["corruption"].str.count(r"\+") + 1)
    size = f"{sizes.min():,} to " * int(sizes.nunique() > 1) + counted(sizes.max(), "image")
    facts.append(size + " each" * (len(corruptions) > 1 or runs["data"].nunique() > 1))
    if seeds := sorted({len(results.by_seed(n)) for n in needs if n.method != "source"} - {0}):
        facts.append(f"{seeds[0]} to " * (len(seeds) > 1) + counted(seeds[-1], "seed"))
    if len(orders := set(runs["order"])) == 1 and orders != {"shuffled"}:
        facts.append(f"{orders.pop().replace('dirichlet', 'Dirichlet')} stream")
    who = listing(models) if len(models) <= 3 else f"{len(models)} models"
    return f"{who} on {data}: {', '.join(facts)}"
