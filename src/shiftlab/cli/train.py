"""`shiftlab train`: train a model by its recipe, and keep only what changed."""

from dataclasses import replace
from pathlib import Path

import torch

from shiftlab.engine.training import low_rank
from shiftlab.engine.training.finetune import train
from shiftlab.errors import ShiftlabError
from shiftlab.files import value_digest, writable
from shiftlab.keys.code import READS, TRAINS, Code
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights import update
from shiftlab.models.weights.pretrained import assemble
from shiftlab.stages import compute
from shiftlab.study.study import Study


def train_update(study: Study, name: str, out: Path) -> None:
    """Train the model again, whether or not it has a `trained` file, and write such a file."""
    name = study.models.spec(name).name
    own_models = dict(study.params.models)
    own_models[name] = {**own_models.get(name, {}), "trained": None}
    models = ModelCatalog(own_models, study.models.root, study.models.base)
    spec = models.spec(name)
    if spec.recipe is None:
        raise ShiftlabError(f"{name} has no recipe. Give it one under models.{name}.recipe.")
    if out.exists() or not writable(out):
        raise ShiftlabError(f"{out} exists, or cannot be written. Name another file.")

    manifest = study.data.prepare(spec.source)
    images = study.data.open(spec.source, "train")
    start = assemble(models, name, len(images.classes))
    on_all_cores = replace(compute.workers(study), threads=torch.get_num_threads())
    start.module.to(on_all_cores.prepare())
    # A killed training is resumed only on the same images, and by the same code.
    inputs = value_digest([manifest, Code.of([*READS, *TRAINS]).parts])
    resume = out.with_name(f".{out.name}.{inputs[:8]}.resume")
    trained = train(start, spec.recipe, images, resume)
    update.save(out, low_rank.changes(trained.module), trained.card, spec.recipe, images.classes)
    resume.unlink(missing_ok=True)
