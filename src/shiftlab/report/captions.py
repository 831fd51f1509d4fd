"""What some runs really were, and how they differ from a paper's, for tables and figures alike."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator

from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.engine.streams import Order, joins
from shiftlab.papers import PAPERS
from shiftlab.papers.declare import Need
from shiftlab.papers.table import ABBREVIATIONS, in_words
from shiftlab.report.published.match import Matcher
from shiftlab.report.results import Results, set_size
from shiftlab.report.words import counted, listing, spell
from shiftlab.study.sweeps import trials

_FIELDS = {"size": "number of images", "seeds": "number of seeds"}


class Account:
    """An account of the runs behind some needs. Those that were not run are passed over."""

    def __init__(self, results: Results, needs: Iterable[Need]) -> None:
        self.results, self.study = results, results.study
        self.ran = [(need, runs) for need in needs if (runs := results.summaries(need))]
        self.needs = [need for need, _ in self.ran]
        self.runs = [run for _, runs in self.ran for run in runs]
        found = {name for joined in self.values("corruption") for name in joined.split("+")}
        self.corruptions = [name for name in CORRUPTIONS if name in found]
        adapted = (runs for need, runs in self.ran if need.method != "source")
        self.seeds = list(
            dict.fromkeys(tuple(dict.fromkeys(r["seed"] for r in rs)) for rs in adapted)
        )

    def values(self, column: str) -> list:
        return list(dict.fromkeys(run[column] for run in self.runs))

    def subject(self) -> tuple[str, str]:
        """The models, and the data sets."""
        models = [self.study.models.spec(self.study.bind(need.model)).label for need in self.needs]
        data = (self.study.data.spec(self.study.target(need)).label for need in self.needs)
        count = len({self.study.bind(need.model) for need in self.needs})
        return listing(models) if count <= 3 else f"{count} models", listing(data)

    def streams(self) -> str:
        """Such as "15 corruptions at severity 5, 50,000 images each, 3 seeds"."""
        facts, names = [], self.corruptions
        if names:
            which = f"{len(names)} corruptions" if names[1:] else in_words(names[0])
            facts.append(f"{which} at {self._severities()}")
        sizes = sorted(set(map(set_size, self.runs)))
        size = f"{sizes[0]:,} to " * (len(sizes) > 1) + counted(sizes[-1], "image")
        facts.append(size + " each" * (len(names) > 1 or len({n.target for n in self.needs}) > 1))
        if counts := sorted(set(map(len, self.seeds))):
            facts.append(f"{counts[0]} to " * (len(counts) > 1) + counted(counts[-1], "seed"))
        if order := self._order():
            facts.append(f"{_spoken(order)} stream")
        return ", ".join(facts)

    def briefly(self) -> str:
        """A figure's caption, which ends with what differs from the paper."""
        line = "{} on {}: {}.".format(*self.subject(), self.streams())
        return " ".join([line, *self.choices(), *self.departures()])

    def in_full(self, measures: str, headings: Collection[object] = ()) -> str:
        """A table's caption. An abbreviation among its `headings` is explained."""
        if not self.ran:
            return ""
        opening = [self._seeding(measures), *self._pairings(), *self._conditions(headings)]
        return " ".join([*opening, *self._thinned(), *self._settings(), *self.choices()])

    def departures(self) -> Iterator[str]:
        """How the runs of a paper's experiment differ from the published ones."""
        matcher, fields = Matcher(self.study), []
        for need, runs in self.ran:
            paper = PAPERS.get(need.experiment.partition("_")[0])
            if paper and matcher.is_published(need):
                fields += matcher.differences(need, runs)
                count = len({run["seed"] for run in runs})
                few = paper.seeds and need.method != "source" and count != paper.seeds
                fields += ["seeds"] if few and not need.one_seed else []
        if fields:
            yield f"Unlike the published experiment in: {named(fields)}."

    def choices(self) -> Iterator[str]:
        """What each sweep chose, and how."""
        study = self.study
        said: dict[str, None] = {}
        for need in self.needs:
            if sweep := need.sweep:
                chosen, ran = sweep.settings[study.sweeps.choice(need)], study.settings(need)
                chosen = {name: ran.get(name, value) for name, value in chosen.items()}
                values = listing(f"{name} = {spell(value)}" for name, value in chosen.items())
                data = (study.data.spec(study.target(trial)) for trial in trials(need)[0])
                where = listing(spec.label for spec in data)
                level = f" at severity {need.severities[0]}" * (
                    len(set(self.values("severity")) - {0}) > 1
                )
                text = (
                    f"{study.method(need.method).title}{level} has {values}, which of "
                    f"{counted(len(sweep.settings), 'setting')} had the lowest error on {where}."
                )
                said[" ".join([text, *study.sweeps.doubts(need)])] = None
        return iter(said)

    def _order(self) -> Order | None:
        """The one order of the runs, unless it is the usual one. To Source, all are the same."""
        adapting = [need for need in self.needs if need.method != "source"] or self.needs
        orders = {need.order for need in adapting}
        return orders.pop() if len(orders) == 1 and orders != {"shuffled"} else None

    def _thinned(self) -> Iterator[str]:
        """The methods that ran on fewer images of a set than the others did."""
        sizes: dict[str, dict[str, int]] = defaultdict(dict)
        for run in self.runs:
            known = sizes[run["data"]]
            known[run["method"]] = max(set_size(run), known.get(run["method"], 0))
        for by_method in sizes.values():
            usual = Counter(by_method.values()).most_common(1)[0][0]
            for method, size in by_method.items():
                if size < usual:
                    title = self.study.method(method).title
                    yield f"{title} is thinned to {size:,} images a corruption, from {usual:,}."

    def _severities(self) -> str:
        levels = sorted(set(self.values("severity")) - {0})
        unbroken = 2 < len(levels) == levels[-1] - levels[0] + 1
        span = f"{levels[0]} to {levels[-1]}" if unbroken else listing(levels)
        return f"severit{'ies' if levels[1:] else 'y'} {span}"

    def _seeding(self, measures: str) -> str:
        if not self.seeds:
            return f"{measures}, without adaptation."
        how = [
            f"mean ± sample deviation over seeds {listing(s)}" if s[1:] else f"with seed {s[0]}"
            for s in self.seeds
        ]
        once = any(need.method == "source" for need in self.needs)
        return f"{measures}, {', or '.join(how)}{'; Source runs once' * once}."

    def _pairings(self) -> Iterator[str]:
        """Which models meet which data. Models with one source and the same targets go together."""
        study = self.study
        sizes: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for need, runs in self.ran:
            sizes[need.model][study.target(need)].update(run["images"] for run in runs)
        groups = defaultdict(list)
        for role, targets in sizes.items():
            met = ", or ".join(
                f"{' or '.join(f'{n:,}' for n in sorted(counts))} images of "
                + study.data.spec(data).label
                for data, counts in targets.items()
            )
            source = study.data.spec(study.models.spec(study.bind(role)).source).label
            groups[source, met].append(self.results.card(role))
        for (source, met), cards in groups.items():
            labels = [card["label"] for card in cards]
            who = listing(labels) if len(labels) <= 4 else f"{len(labels)} as labelled"
            if len(cards) == 1 and (error := cards[0].get("clean_error")) is not None:
                source += f", with a clean error of {error:.1f}"
            yield f"Model{'s' * (len(labels) > 1)}: {who}, trained on {source}; a run has {met}."

    def _conditions(self, headings: Collection[object]) -> Iterator[str]:
        if names := self.corruptions:
            words = [
                in_words(name) + f" ({ABBREVIATIONS[name]})" * (ABBREVIATIONS[name] in headings)
                for name in names
            ]
            which = f"all {len(names)}" if len(names) == len(CORRUPTIONS) else listing(words)
            yield f"Corruption{'s' * (len(names) > 1)}: {which}, at {self._severities()}."
        if (order := self._order()) == "dirichlet":
            yield f"Stream: Dirichlet, with concentration {spell(self.needs[0].concentration)}."
        elif order:
            reset = "no reset" if joins(order) else "a reset for each corruption"
            steps = "Each corruption climbs to that severity from 1, and falls back. "
            yield f"{steps * ('gradual' in order)}Stream: {_spoken(order)}, with {reset}."
        batches = " or ".join(map(str, sorted({need.batch_size for need in self.needs})))
        yield f"Batches of {batches}, in {' or '.join(sorted(self.values('precision')))}."

    def _settings(self) -> Iterator[str]:
        """What params.yaml changes in the methods' defaults, where the table does not set it."""
        study = self.study
        needs = {(n.experiment, n.method, repr(n.settings)): n for n in self.needs}.values()
        by_sgd = (need for need in needs if study.settings(need).get("optimizer") == "sgd")
        if (factors := {study.grid(need.experiment).rate_factor for need in by_sgd}) - {1}:
            times = " or ".join(map(spell, sorted(factors)))
            yield f"SGD rates are {times} times the standard ones."
        changes: dict[str, dict[str, None]] = defaultdict(dict)
        for need in needs:
            method = study.method(need.method)
            for name, (value, origin) in study.resolved(need).items():
                default = method.Settings.model_fields[name].default
                if origin.endswith("rate_factor") and isinstance(default, float):
                    default *= study.grid(need.experiment).rate_factor
                given = origin.startswith(("methods.", "own_methods.", "scales."))
                if given and spell(value) != spell(default):
                    changes[method.title][f"{name} = {spell(value)}"] = None
        if changes:
            listed = "; ".join(f"{title} has {listing(each)}" for title, each in changes.items())
            yield f"Unlike the defaults, {listed}."


def _spoken(order: str) -> str:
    return (
        order.replace("dirichlet", "Dirichlet").replace("sorted", "class-sorted").replace("+", ", ")
    )


def named(fields: Iterable[str]) -> str:
    """Such as "checkpoint, number of images and settings (lr)"."""
    fields = list(fields)
    plain = [_FIELDS.get(field, field) for field in fields if not field.startswith("setting ")]
    settings = [field.removeprefix("setting ") for field in fields if field.startswith("setting ")]
    return listing(plain + ([f"settings ({listing(settings)})"] if settings else []))
