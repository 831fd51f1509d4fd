"""How often two seeds of one method "differ" by the verdicts' rule. It should be 5 % at most.

Run it in the folder of a study whose scale has several seeds, after `dvc repro`.
"""

from collections import defaultdict
from itertools import combinations

from shiftlab.report.markup import table
from shiftlab.report.results import Results
from shiftlab.report.verdicts import misses, paired
from shiftlab.study.study import Study


def verdicts_on_seeds(results):
    """For each method, the verdict on every pair of its seeds in every mean."""
    study = results.study
    verdicts = defaultdict(list)
    for need in {tuple(study.runs(need)): need for need in study.needs()}.values():
        streams = misses(results, need)
        for pair in combinations(range(results.estimate(need).seeds), 2):
            sides = ({stream: rows[[seed]] for stream, rows in streams.items()} for seed in pair)
            verdict = paired(*sides).verdict
            if verdict != "no verdict":
                verdicts[study.method(need.method).title].append(verdict)
    return verdicts


def main():
    study = Study.load()
    verdicts = verdicts_on_seeds(Results.load(study))
    verdicts["All"] = [verdict for each in verdicts.values() for verdict in each]
    rows = []
    for name, each in verdicts.items():
        differ = each.count("holds") + each.count("fails")
        rows.append([name, str(len(each)), str(differ)])
    print(f"**Two seeds of one method, compared as a claim would be, at the {study.name} scale**\n")
    print(table(["Method", "Pairs", "Holds or fails"], "lrr", rows))


if __name__ == "__main__":
    main()
