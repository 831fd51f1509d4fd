"""The page to which every caption links: what ran, beside what the papers ran, and what did not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.engine.streams import joins
from shiftlab.methods import METHODS
from shiftlab.papers import PAPERS
from shiftlab.papers.declare import CLEAN, Claim, Item, Need
from shiftlab.papers.table import in_words
from shiftlab.report.captions import Account, spoken
from shiftlab.report.labels import number
from shiftlab.report.markup import anchor, escape, link, paragraphs, table
from shiftlab.report.published import lookup, reference
from shiftlab.report.results import Results
from shiftlab.report.words import absences, listing, span, spell
from shiftlab.study.study import Study

PAGE = "tables/setup.md"
PENDING = "Some of its runs are pending."
_INPUT = "Input mean; deviation"  # a topic that is shown only where it differs from the paper
Facts = dict[str, dict[str, list[tuple[str, str]]]]  # topic → value → its methods and streams


def setup_link(item: Item) -> str:
    return link("Set-up", f"{PAGE}#{anchor(number(item))}" if any(item.needs()) else PAGE)


def home_link(study: Study) -> str:
    return link(f"All results at the {study.name} scale", "README.md")


def page(results: Results, items: Sequence[Item]) -> str:
    study, seen = results.study, dict[str, str]()
    parts = ["# Set-up"]
    if replaced := [list(map(escape, pair)) for pair in stand_ins(study)]:
        parts += ["## Stand-ins", table(["In the papers", "At this scale"], "ll", replaced)]
    models = dict.fromkeys(study.bind(need.model) for need in study.only(items).needs())
    rows = [list(map(escape, _model(results, name))) for name in models]
    parts += ["## Models", table(["Model", "Weights", "Source data", "Clean error"], "lllr", rows)]
    for item in (item for item in items if any(item.needs())):
        first = seen.setdefault(text := _experiment(results, item), name := number(item))
        same = f"As for {link(first, '#' + anchor(first))}."
        parts += [f"## {escape(name)}", text if first == name else same]
    return paragraphs(*parts, home_link(study))


def stand_ins(study: Study) -> list[tuple[str, str]]:
    """The labels of each of the papers' data sets and models that this scale replaces."""
    pairs = []
    for item in (item for item in study.items if item.group != "own"):
        targets = (need.target for need in study.only([item]).needs() if need.target != CLEAN)
        data, models = [*targets, *item.images], study.roles_of(item)
        for rank, catalog, roles in ((0, study.data, data), (1, study.models, models)):
            for role in dict.fromkeys(roles):
                spec = catalog.spec(study.bind(role))
                # A role that names no entry of the catalogue is played by any official one.
                genuine = study.bind(role) == role if role in catalog.names else spec.official
                if not genuine:
                    pairs.append((rank, _in_the_papers(study, role), spec.label))
    return [(theirs, ours) for _, theirs, ours in sorted(set(pairs))]


def why_not(results: Results, absent: Item | Claim) -> str:
    """The scale's own reason under `left_out`, or else the key of params.yaml that decides."""
    study = results.study
    if any(map(results.is_pending, absent.needs())):
        return PENDING
    tables = absent.tables if isinstance(absent, Claim) else (absent.name,)
    selected = not {item.name for item in study.items}.isdisjoint(tables)
    names = [absent.name, *tables, *(_skipped(study, absent.needs()) if selected else ())]
    stated = (study.scale.left_out.get(name) for name in (*names, absent.group))
    plain = "This scale's grid has too few of" if selected else "This scale does not select"
    return next(filter(None, stated), f"{plain} the runs.")


def omissions(study: Study, item: Item) -> Iterator[str]:
    """The methods, models and data that the scale's `skip` takes out of a table or figure."""
    ran = {x for need in study.only([item]).needs() for x in (need.method, need.model, need.target)}
    skipped, why = (x for x in _skipped(study, item.needs()) if x not in ran), study.scale.left_out
    return absences("Not run here", ((_in_the_papers(study, x), why.get(x, "")) for x in skipped))


def _skipped(study: Study, needs: Iterable[Need]) -> list[str]:
    names = (
        next(x for x in (need.target, need.model, need.method) if x in skip)
        for need in needs
        if study.skips(need) and (skip := study.grid(need.experiment, need.target).skip)
    )
    return list(dict.fromkeys(names))


def _in_the_papers(study: Study, name: str) -> str:
    """The label of a method, or of what plays a role in the published experiments."""
    for catalog in (reference().models, reference().data, study.models, study.data):
        if (bound := reference().bind(name)) in catalog.names:
            return catalog.spec(bound).label
    return study.method(name).title if name in (*study.params.own_methods, *METHODS) else name


def _model(results: Results, name: str) -> list[str]:
    study = results.study
    spec = study.models.spec(name)
    error = results.clean_errors.get(name)
    source = study.data.spec(spec.source).label
    return [spec.label, spec.origin, source, "" if error is None else f"{error:.1f} %"]


def _experiment(results: Results, item: Item) -> str:
    """A line for each fact. The paper's value stands beside it where it is another."""
    study, account = results.study, Account(results, item.needs())
    ours: Facts = defaultdict(lambda: defaultdict(list))
    theirs: Facts = defaultdict(lambda: defaultdict(list))
    # Both papers' experiments are all published, though we lack some of the numbers.
    published = item.group in ("cfa", "nhl") or any(lookup(item.name, n) for n in account.needs)
    for need, runs in account.ran:
        title, used = study.method(need.method).title, study.settings(need)
        here = _facts(study, need) | {"Images in a pass": span(results.set_sizes(need))}
        here["Precision"] = listing(run["precision"] for run in runs)
        there = _facts(reference(), need) if published else here
        if item.group == "nhl":
            there["Batch size"] = "not stated"
        usual = _defaults(study, need) if item.group == "own" else reference().settings(need)
        for name, value in used.items():
            if name != "precision" and spell(value) != spell(usual.get(name)):
                here[f"{title}: {name}"] = spell(value)
                there[f"{title}: {name}"] = spell(usual.get(name)) if published else spell(value)
        for facts, values in ((ours, here), (theirs, there)):
            for topic, value in values.items():
                facts[topic][value].append((title, f"{spoken(need.order)} stream"))
    rows = []
    for topic in sorted(ours, key=lambda topic: ":" in topic):  # the settings last
        mine, other = _values(ours[topic]), _values(theirs[topic])
        if mine != other or topic != _INPUT:
            rows.append([topic, mine, "the same" if mine == other else other])
    rows.append(["Hardware", listing(account.values("hardware")), ""])
    columns = ["", "This run", "Published"] if published else ["", "This run"]
    lines = ([escape(cell) for cell in row[: len(columns)]] for row in rows)
    return table(columns, "l" * len(columns), lines)


def _defaults(study: Study, need: Need) -> dict[str, object]:
    return {name: f.default for name, f in study.method(need.method).Settings.model_fields.items()}


def _facts(study: Study, need: Need) -> dict[str, str]:
    runs, model = study.runs(need), study.model_spec(need)
    names = list(dict.fromkeys(name for run in runs for name in run.stream.corruptions))
    facts = {
        "Model": model.label,
        _INPUT: "; ".join(" ".join(map(spell, x)) for x in (model.mean, model.std)),
        "Data": listing(study.data.spec(name).label for name in study.targets(need)),
        "Images in a pass": f"{study.data.count(study.target(need)) or 0:,}",
        "Batch size": str(need.batch_size),
        "Precision": "fp32 or tf32",
    }
    if names:
        facts["Corruptions"] = (
            "all 15" if names == [*CORRUPTIONS] else listing(map(in_words, names))
        )
        facts["Severity"] = listing(run.stream.severity for run in runs)
    if need.method != "source":
        reset = "no reset" if joins(need.order) else "a reset for each corruption"
        skew = f", concentration {need.concentration:g}" if need.order == "dirichlet" else ""
        facts["Stream"] = f"{spoken(need.order)}{skew}, with {reset}"
        facts["Seeds"] = str(len({run.seed for run in runs}))
        if study is reference() and not need.one_seed:
            facts["Seeds"] = str(PAPERS[need.experiment.partition("_")[0]].seeds or "not stated")
    if study.method(need.method).needs_stats:
        count = model.stats_images
        facts["Source images for the statistics"] = f"{count:,}" if count else "all"
    return facts


def _values(holders: dict[str, list[tuple[str, str]]]) -> str:
    """The commonest value first. Each other one names the methods or streams that alone have it."""
    usual, *others = sorted(holders, key=lambda value: -len(dict(holders[value])))
    said, common = [usual], {name for pair in holders[usual] for name in pair}
    for value in others:
        apart = [name for pair in holders[value] for name in pair if name not in common]
        said.append(f"{value} ({listing(apart)})" if apart and "reset" not in value else value)
    return "; ".join(said)
