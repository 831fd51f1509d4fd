"""The page to which every caption links: what ran, beside what the papers ran, and what did not."""

from collections.abc import Iterable, Iterator, Sequence

from funcy import group_values

from shiftlab.engine.spec import Stream
from shiftlab.methods import METHODS
from shiftlab.papers import PAPERS
from shiftlab.papers.declare import CLEAN, Claim, Item, Need
from shiftlab.report.captions import Account, named_corruptions, spoken
from shiftlab.report.labels import number
from shiftlab.report.markup import escape, link, paragraphs, table
from shiftlab.report.published import lookup, reference
from shiftlab.report.results import Results
from shiftlab.report.words import absences, listing, span, spell
from shiftlab.study.study import Study

PAGE = "tables/setup.md"
PENDING = "Some of the runs are pending."
LINK = link("Set-up", PAGE)


def home_link(study: Study) -> str:
    return link(f"All results at the {study.name} scale", "README.md")


def page(results: Results, items: Sequence[Item]) -> str:
    study = results.study
    parts = ["# Set-up"]
    if replaced := [list(map(escape, pair)) for pair in stand_ins(study)]:
        parts += ["## Stand-ins", table(["In the papers", "At this scale"], "ll", replaced)]
    models = dict.fromkeys(study.bind(need.model) for need in study.only(items).needs())
    rows = [list(map(escape, _model(results, name))) for name in models]
    headings = ["Model", "Weights", "Source data", "Images for the statistics", "Clean error"]
    parts += ["## Models", table(headings, "lllrr", rows)]
    if experiments := [row for item in items for row in _experiment(results, item)]:
        rows = [list(map(escape, row.values())) for row in experiments]
        parts += ["## Experiments", table(list(experiments[0]), "l" * len(rows[0]), rows)]
        precision = listing(results.frame["precision"])
        hardware = "; ".join(results.frame["hardware"].unique())
        parts.append(
            "The model is reset for each corruption, unless the stream joins them. “Settings” has "
            "those that are not the paper's, or in your own tables not the defaults. "
            + escape(f"Precision: {precision}. Hardware: {hardware}.")
        )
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
    tables = absent.tables if isinstance(absent, Claim) else (absent.name,)
    selected = not {item.name for item in study.items}.isdisjoint(tables)
    if selected and any(map(results.is_pending, absent.needs())):
        return PENDING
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
        if study.skips(need) and (skip := study.grid(need).skip)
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
    measured = ""
    if name in study.measured_models():
        measured = f"{spec.stats_images:,}" if spec.stats_images else "all"
    return [spec.label, spec.origin, source, measured, "" if error is None else f"{error:.1f} %"]


def _experiment(results: Results, item: Item) -> Iterator[dict[str, str]]:
    """A row for what ran, and one for what the paper ran."""
    study = results.study
    account = Account(results, item.needs())
    if not account.needs:
        return
    changed = [(need, name) for need in account.needs for name in _changed_settings(study, need)]
    ours = _facts(study, account.needs, changed) | {"Images": account.images()}
    yield {"Experiment": number(item), "From": "this run"} | ours
    paper = PAPERS.get(item.group)
    # The two papers' experiments are all published, though we lack some of the numbers.
    if paper and (paper.claims or any(lookup(item.name, need) for need in account.needs)):
        theirs = _facts(reference(), account.needs, changed)
        theirs["Seeds"] = str(paper.seeds or "not stated")
        theirs["Batch size"] = theirs["Batch size"] if paper.states_batch_size else "not stated"
        yield {"Experiment": "", "From": "published"} | theirs


def _changed_settings(study: Study, need: Need) -> Iterator[str]:
    usual = study.method(need.method).defaults
    if not need.comparison:
        usual = reference().settings(need)
    for name, value in study.settings(need).items():
        if name != "precision" and spell(value) != spell(usual.get(name)):
            yield name


def _facts(study: Study, needs: list[Need], changed: list[tuple[Need, str]]) -> dict[str, str]:
    runs = [run for need in needs for run in study.runs(need)]
    data = [name for need in needs for name in study.targets(need)]
    corruptions = dict.fromkeys(name for run in runs for name in run.stream.corruptions)
    severities = sorted({run.stream.severity for run in runs if run.stream.severity})
    # Source runs once, and all orders are the same to it.
    adapting = [run for run in runs if run.method != "source"] or runs
    settings = group_values(
        (f"{study.method(need.method).title}'s {name}", spell(study.settings(need).get(name)))
        for need, name in changed
    )
    return {
        "Models": listing(study.model_spec(need).label for need in needs),
        "Data": listing(study.data.spec(name).label for name in data),
        "Corruptions": named_corruptions(corruptions) if corruptions else "",
        "Severity": listing(severities) if severities else "",
        "Images": span(study.data.count(name) or 0 for name in data),
        "Stream": listing(_order(run.stream) for run in adapting),
        "Batch size": listing(sorted({run.stream.batch_size for run in runs})),
        "Seeds": str(len({run.seed for run in adapting})),
        "Settings": "; ".join(f"{name} {listing(values)}" for name, values in settings.items()),
    }


def _order(stream: Stream) -> str:
    skew = f" (concentration {stream.concentration:g})" if stream.concentration else ""
    return spoken(stream.order) + skew
