"""How often two seeds of one method "differ" by the verdicts' interval. It should be about 5 %.

Take `seeds` out of every entry under `scales.quick.grid.thin`, so that all tables have two. Then
run `dvc repro`, and this script in the study's folder. It prints Markdown.
"""

from itertools import combinations

from shiftlab.report.markup import table
from shiftlab.report.results import Results
from shiftlab.report.verdicts import arrivals, misses, paired
from shiftlab.study.study import Study


def main() -> None:
    study = Study.load()
    results, differs = Results.load(study), {}
    needs = {tuple(study.runs(need)): need for need in study.needs()}
    for need in (need for runs, need in needs.items() if runs):
        found = misses(results, need)
        for pair in combinations(range(results.estimate(need).seeds), 2):
            sides = ({stream: rows[[seed]] for stream, rows in found.items()} for seed in pair)
            gain = paired(*sides, [arrivals(results, need, seed) for seed in pair])
            low, high = gain.interval
            row = (low > 0 or high < 0, gain.verdict in ("holds", "fails"))
            differs.setdefault(study.method(need.method).title, []).append(row)
    differs["All"] = [row for rows in differs.values() for row in rows]
    lines = [
        [
            name,
            str(len(rows)),
            *(f"{sum(each)} ({sum(each) / len(rows):.1%})" for each in zip(*rows, strict=True)),
        ]
        for name, rows in differs.items()
    ]
    print(f"**Two seeds of one method, compared as a claim would be, at the {study.name} scale**\n")
    print(table(["Method", "Pairs", "Interval leaves out zero", "Holds or fails"], "lrrr", lines))


if __name__ == "__main__":
    main()
