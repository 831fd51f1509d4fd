"""Look at params.yaml, the code, the libraries and the user's files, all of which DVC cannot see
into, and write one small file for each later stage that holds just what concerns it.

This stage always runs. It imports torch only when something other than data has changed.
"""

import os
from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError
from pathlib import Path
from typing import Any

from shiftlab.files import PACKAGE, file_digest, read_json, value_digest, write_json
from shiftlab.store.code import LIBRARIES, package_files, releases
from shiftlab.study import manifests, outputs
from shiftlab.study.check import check
from shiftlab.study.codes import Codes
from shiftlab.study.study import Study

TOPICS = ("download", "finetune", "source_stats", "schedule")
_CAPTIONS = {"label", "origin", "published_error", "official", "width", "parameters"}
_STATISTICS = {"stats_images", "fisher_images"}
# Only `figures` reads these, and it depends on params.yaml itself.
_WORDS: dict[str, Any] = {
    "compute": True,
    "comparisons": {"__all__": {"title": True, "methods": {"__all__": {"label"}}}},
    "datasets": {"__all__": {"label"}},
    "models": {"__all__": {"label"}},
    "scales": {"__all__": {"see_also"}},
}
_DRAWING = ("matplotlib", "pandas")


def run(study: Study) -> None:
    refresh(study)
    outputs.absorb(study.layout)
    # A digest is noted only when files depart from their manifest, and then stays. So neither
    # a download nor a machine without the data looks like a change.
    data, models = study.datasets_of(study.items), study.models_of(study.items)
    found = {f"data {name}": manifests.new_images(study, name) for name in data}
    found |= {f"weights {name}": manifests.new_weights(study, name) for name in models}
    path = study.layout.survey("files")
    write_json(path, read_json(path) | {name: digest for name, digest in found.items() if digest})


def refresh(study: Study) -> None:
    """Bring all but the list of changed files up to date."""
    layout = study.layout
    last = read_json(layout.survey("sources"))
    if last == _sources(study, last.get("files", ()), last.get("libraries", ())):
        return
    check(study)
    codes = Codes(study)
    for topic, content in zip(TOPICS, _topics(study, codes), strict=True):
        write_json(layout.survey(topic), content)
    own = [codes.method(name) for name in study.params.own_methods]
    files = {file for code in own for file in code.files if not file.is_relative_to(PACKAGE)}
    libraries = {name for code in own for name in code.libraries}
    for data in study.datasets_of(study.items):
        libraries |= set(codes.reading(data).libraries)
        files |= set(filter(None, [study.data.among_file(data)]))
    names = [os.path.relpath(file, layout.root) for file in files]
    write_json(layout.survey("sources"), _sources(study, names, libraries))


def _sources(study: Study, files: Iterable[str], libraries: Iterable[str]) -> dict[str, Any]:
    """All that the topics follow from, and the topics as they were written."""
    root = study.layout.root
    beside = (str(file.relative_to(root)) for file in root.glob("methods/**/[!.]*.py"))
    package = [(str(file.relative_to(PACKAGE)), file_digest(file)) for file in package_files()]
    return {
        "params": value_digest(repr(study.params.model_dump(exclude=_WORDS))),
        "package": value_digest(package),
        "files": {name: _digest(root / name) for name in {*files, *beside}},
        "libraries": {name: _release(name) for name in {*LIBRARIES, *_DRAWING, *libraries}},
        "topics": [_digest(study.layout.survey(topic)) for topic in TOPICS],
    }


def _topics(study: Study, codes: Codes) -> list[dict[str, Any]]:
    data, models = study.datasets_of(study.items), study.models_of(study.items)
    specs = {name: study.models.spec(name) for name in models}
    reading = {name: codes.reading(name).parts for name in data}
    download = {
        "data": {n: study.data.spec(n).model_dump(mode="json", exclude=_CAPTIONS) for n in data},
        "weights": {name: [spec.weights, spec.checksum] for name, spec in specs.items()},
        "reading": reading,
    }
    finetune = {
        name: [
            spec.model_dump(mode="json", exclude=_CAPTIONS | _STATISTICS),
            reading[spec.source],
            codes.training(name).parts,
            codes.scoring(name).parts,
        ]
        for name, spec in specs.items()
    }
    source_stats = {
        name: [
            specs[name].model_dump(include=_STATISTICS),
            reading[specs[name].source],
            codes.measuring(name).parts,
            study.layers_of(name),
        ]
        for name in study.stats_of(study.items)
    }
    runs = study.runs_of(study.items, every_setting=True)
    pairs = {(run.method, run.model) for run in runs}
    schedule = {
        "runs": sorted(run.id for run in runs),
        "code": {" ".join(pair): codes.running(*pair).parts for pair in pairs},
        "reading": reading,
        "among": {name: study.data.among(name) for name in data},
        "own_methods": sorted(study.params.own_methods),
    }
    # Addresses may hold passwords, and these files travel.
    topics: list[dict[str, Any]] = [download, finetune, source_stats, schedule]
    return [{name: value_digest(value) for name, value in topic.items()} for topic in topics]


def _digest(path: Path) -> str | None:
    return file_digest(path) if path.is_file() else None


def _release(library: str) -> str | None:
    try:
        return releases([library])
    except PackageNotFoundError:
        return None
