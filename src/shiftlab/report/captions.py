"""What some runs were, in the few words of a caption. `setup` has the rest."""

from collections.abc import Collection, Iterable, Iterator

from funcy import group_by, group_values

from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.papers.declare import Need
from shiftlab.papers.table import in_words
from shiftlab.report.results import Results
from shiftlab.report.words import counted, listing, span, spell
from shiftlab.study.sweeps import trials

_MOST_WORDS = 11  # in a list of models or of data sets; a longer one is only counted


class Account:
    """An account of the runs behind some needs. Those that were not run are passed over."""

    def __init__(self, results: Results, needs: Iterable[Need]) -> None:
        self.results = results
        self.study = results.study
        self.ran = [(need, runs) for need in needs if (runs := results.summaries(need))]
        self.needs = [need for need, _ in self.ran]
        self.runs = [run for _, runs in self.ran for run in runs]
        found = {name for joined in self.values("corruption") for name in joined.split("+")}
        self.corruptions = [name for name in CORRUPTIONS if name in found]

    def values(self, column: str) -> list:
        return list(dict.fromkeys(run[column] for run in self.runs))

    def subject(self) -> tuple[str, str]:
        """The models, and the data sets."""
        study = self.study
        models = {study.bind(n.model): study.model_spec(n).label for n in self.needs}
        data = {name: study.data.spec(name).label for n in self.needs for name in study.targets(n)}
        return _few([*models.values()], "model"), _few([*data.values()], "data set")

    def streams(self) -> str:
        """Such as "fog and snow at severity 5, 50,000 images each, batches of 64, 3 seeds"."""
        facts = []
        if self.corruptions:
            facts.append(f"{self.shifts()} at severity {self.severities()}")
        several = len(self.corruptions) > 1 or len(self.values("data")) > 1
        facts.append(f"{self.images()} images{' each' if several else ''}")
        if imbalances := [f"{need.imbalance:g}" for need in self.needs if need.imbalance]:
            facts.append(f"imbalance {listing(imbalances)}")
        facts.append(f"batches of {listing(sorted(self.values('batch_size')))}")
        # Source runs once, and all orders are the same to it.
        adapting = [(need, runs) for need, runs in self.ran if need.method != "source"]
        if counts := [f"{need.stats_images:,}" for need in self.needs if need.stats_images]:
            facts.append(f"statistics of {listing(counts)} source images")
        if seeds := {len({run["seed"] for run in runs}) for _, runs in adapting}:
            facts.append(f"{span(seeds)} seeds" if seeds != {1} else "1 seed")
        orders = {need.order for need, _ in adapting}
        if len(orders) == 1 and orders != {"shuffled"}:
            facts.append(f"{spoken(*orders)} stream")
        rounds = {need.rounds for need in self.needs}
        if rounds != {1}:
            facts.append(f"{span(rounds)} rounds")
        return ", ".join(facts)

    def severities(self) -> str:
        levels = sorted(set(self.values("severity")) - {0})
        unbroken = len(levels) > 2 and levels[-1] - levels[0] < len(levels)
        return span(levels) if unbroken else listing(levels)

    def images(self) -> str:
        return span(size for need in self.needs for size in self.results.set_sizes(need))

    def shifts(self) -> str:
        """The corruptions, for each model where they differ. Empty if there are none."""
        by_model = group_by(lambda need: self.study.model_spec(need).label, self.needs)
        models = group_values(
            (named_corruptions(names), label)
            for label, needs in by_model.items()
            if (names := Account(self.results, needs).corruptions)
        )
        if len(models) < 2:
            return "".join(models)
        return "; ".join(f"{which} ({_few(each, 'model')})" for which, each in models.items())

    def briefly(self) -> str:
        return "{} on {}: {}.".format(*self.subject(), self.streams())

    def choices(self) -> Iterator[str]:
        """What each sweep chose, and how."""
        study, levels = self.study, set(self.values("severity")) - {0}
        for need in self.needs:
            if sweep := need.sweep:
                ran, chosen = study.settings(need), sweep.settings[study.sweeps.choice(need)]
                values = listing(f"{k} = {spell(ran.get(k, v))}" for k, v in chosen.items())
                where = listing(study.target_spec(t).label for t in trials(need)[0])
                level = f" at severity {need.severities[0]}" if len(levels) > 1 else ""
                text = (
                    f"{study.method(need.method).title}{level} has {values}, which of "
                    f"{counted(len(sweep.settings), 'setting')} had the lowest error on {where}."
                )
                yield " ".join([text, *study.sweeps.doubts(need)])


def named_corruptions(names: Collection[str]) -> str:
    if set(names) == set(CORRUPTIONS):
        return f"all {len(CORRUPTIONS)} corruptions"
    return listing(map(in_words, names))


def spoken(order: str) -> str:
    words = {"dirichlet": "Dirichlet", "sorted": "class-sorted"}
    return ", ".join(words.get(part, part) for part in order.split("+"))


def _few(labels: list[str], noun: str) -> str:
    text = listing(labels)
    too_long = len(labels) > 1 and len(text.split()) > _MOST_WORDS
    return counted(len(labels), noun) if too_long else text
