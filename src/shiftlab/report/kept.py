"""A report's own copy of all that it is drawn from, for a scale with `keep_results`."""

import shutil
from collections.abc import Collection
from dataclasses import replace

from shiftlab.data.kinds import BUILT_IN
from shiftlab.files import atomic, read_json, write_json
from shiftlab.models.weights.card import read_card
from shiftlab.study.study import Study


def keep(study: Study, methods: Collection[str]) -> None:
    made, kept = study.layout, replace(study.layout, kept=True)
    for ours, copy in ((made.results, kept.results), (made.costs, kept.costs)):
        for path in copy("any").parent.glob("*.parquet"):
            if path.stem not in methods:
                path.unlink()
        for method in methods:
            with atomic(copy(method)) as scratch:
                shutil.copyfile(ours(method), scratch)
    models = study.used_models()
    write_json(kept.kept_cards, {name: read_card(made.weights(name)) for name in models})
    own = set(study.used_datasets()) - BUILT_IN.keys()
    cast = {
        "roles": study.scale.roles,
        "datasets": {name: entry for name, entry in study.params.datasets.items() if name in own},
        "sources": {name: study.models.spec(name).source for name in models},
    }
    write_json(kept.kept_roles, cast)


def as_computed(study: Study) -> Study:
    """The study with the data that made its kept results, whatever plays each role today. So a
    report that is drawn again never passes one set's results off as another's."""
    if not study.layout.kept_roles.is_file():
        return study
    then, now = read_json(study.layout.kept_roles), study.params
    sources = {
        name: {**now.models.get(name, {}), "source": source}
        for name, source in then["sources"].items()
        if name in study.models.names and source != study.models.spec(name).source
    }
    changes = {
        "scales": {study.name: study.scale.model_copy(update={"roles": then["roles"]})},
        "datasets": then["datasets"] | now.datasets,
        "models": now.models | sources,
    }
    return Study(now.model_copy(update=changes), study.layout.root, study.name)
