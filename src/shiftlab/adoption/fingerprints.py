"""A probe's fingerprint: a digest of every byte that it computes. Any edit here changes them all,
so commit one apart from edits to the code that is probed."""

import json
import warnings
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from shiftlab import methods, tensorfile
from shiftlab.adoption.makers import MOMENTS, WEIGHTS
from shiftlab.adoption.probes import WITNESS, Network, Probe
from shiftlab.data.images import ImageSet
from shiftlab.engine import passes
from shiftlab.engine.execute import execute
from shiftlab.engine.spec import Run
from shiftlab.engine.training import finetune, low_rank
from shiftlab.methods.core.method import Batch, GradientMethod
from shiftlab.methods.core.moments import SourceStats
from shiftlab.models import checkpoint
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.checkpoint import Classifier
from shiftlab.models.weights import card, update
from shiftlab.models.weights.pretrained import assemble

FAILED = "failed: "  # the start of the fingerprint of a probe that raised an error
CLASSES = 10  # that the images show, however many the network tells apart
BATCHES = 2.5  # in one pass, so that the last is short
MAY_DIFFER = {"seconds", "memory_mb", "hardware", "versions"}


class Witness(GradientMethod):
    def loss(self, batch: Batch) -> Tensor:
        return -batch.logits.softmax(1).square().sum(1).mean()


def of_all(probes: Sequence[Probe], own: Mapping[str, Path]) -> list[str]:
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    return [_fingerprint(probe, own) for probe in probes]


def _fingerprint(probe: Probe, own: Mapping[str, Path]) -> str:
    try:
        if probe["work"] == WEIGHTS:
            return _of_training(probe)
        twin = json.dumps([probe["network"], probe["classes"]], sort_keys=True)
        if probe["work"] == MOMENTS:
            return tensorfile.arrays_digest(*_stats(twin, ("*norm*", "*bn*")).contents())
        return _of_run(Run.from_json(probe["run"]), twin, own)
    except Exception as error:
        return f"{FAILED}{type(error).__name__}: {error}"


def _of_run(run: Run, twin: str, own: Mapping[str, Path]) -> str:
    method: Any = Witness
    if run.method != WITNESS:
        method = (
            methods.load_file(own[run.method]) if run.method in own else methods.lookup(run.method)
        )
    # A record rounds its confidences, so the logits and the last weights are taken as well.
    computed: dict[str, Tensor] = {}

    class Watched(method):
        def forward(self, images: Tensor, labels: Tensor | None = None) -> Tensor:
            logits = super().forward(images, labels)
            computed[f"logits {len(computed)}"] = logits.clone()
            computed.update(self.model.state_dict())
            return logits

    classifier = _twin(twin)
    classes = classifier.card["classes"]
    stream = run.stream
    count = 10 * CLASSES if stream.order == "dirichlet" else round(BATCHES * stream.batch_size)
    domains = [_images(max(count, 6), classes, 2 + n) for n in range(len(stream.passes))]
    clean = _images(20, classes, 1) if stream.clean else None
    stats = _stats(twin, method.inner_layers) if method.needs_stats else None
    record = execute(run, Watched, classifier, stats, domains, clean)
    arrays = record.arrays | {name: value.float().numpy() for name, value in computed.items()}
    info = {name: value for name, value in record.info.items() if name not in MAY_DIFFER}
    if run.method == "source":  # whose code also takes the clean errors
        info["error"] = finetune.error(classifier, domains[0])
    return tensorfile.arrays_digest(arrays, info)


def _of_training(probe: Probe) -> str:
    """Through the files that a real model goes through."""
    images = _images(20, CLASSES, 0)
    keys = probe["network"] | {"recipe": probe["recipe"]}
    with TemporaryDirectory() as name:
        folder = Path(name)
        if probe["checkpoint"]:
            # A model with a recipe may start from another size and other classes.
            other = {"size": 48} if probe["recipe"] else {}
            start = _untrained(probe["network"] | other, CLASSES + len(other))
            torch.save(start.module.state_dict(), folder / "start.pt")
            keys["weights"] = str(folder / "start.pt")
        if probe["trained"]:
            recipe = _catalog(keys).spec("twin").recipe
            assert recipe is not None
            start = assemble(_catalog(keys), "twin", CLASSES)
            learner = finetune.train(start, recipe, images, folder / "resume")
            keys["trained"] = str(folder / "trained.safetensors")
            changes = low_rank.changes(learner.module)
            update.save(Path(keys["trained"]), changes, learner.card, recipe, images.classes)
        made = finetune.produce(_catalog(keys), "twin", images, CLASSES, "cpu", folder / "resume")
    return card.digested(made.card, made.arrays())["digest"] + str(made.card.get("history"))


@cache
def _twin(description: str) -> Classifier:
    """Trained a little, so that some of its predictions pass a method's filters and some do not."""
    network, classes = json.loads(description)
    classifier = _untrained(network, classes)
    images = _images(64, classes, 0)
    inputs = classifier.preprocess(torch.from_numpy(images.read(np.arange(len(images)))))
    labels = torch.from_numpy(images.labels)
    optimizer = torch.optim.Adam(classifier.module.parameters(), 0.01)
    classifier.module.train()
    torch.manual_seed(0)  # for dropout
    for _ in range(25 if network["size"] <= 32 else 0):
        F.cross_entropy(classifier.module(inputs), labels).backward()
        optimizer.step()
        optimizer.zero_grad()
    with TemporaryDirectory() as folder:
        classifier.save(Path(folder, "twin.safetensors"))
        return checkpoint.load(Path(folder, "twin.safetensors"))


@cache
def _stats(twin: str, layers: tuple[str, ...]) -> SourceStats:
    classifier = _twin(twin)
    source = _images(80, classifier.card["classes"], 0)
    stats = passes.measure(classifier, source, 70, "twin", layers=layers)
    with TemporaryDirectory() as folder:
        stats.save(Path(folder, "twin.safetensors"))
        return SourceStats.load(Path(folder, "twin.safetensors"))


def _untrained(network: Network, classes: int) -> Classifier:
    return assemble(_catalog(network | {"recipe": {"steps": 1}}), "twin", classes)


def _catalog(keys: Network) -> ModelCatalog:
    return ModelCatalog({"twin": keys | {"source": "probe"}}, Path())


@cache
def _images(count: int, classes: int, shift: int) -> ImageSet:
    """A pattern for each class, under noise. Shifts from 2 on are also dimmer and noisier."""
    patterns = np.random.default_rng(0).uniform(-1, 1, (CLASSES, 4, 4, 3)).repeat(8, 1).repeat(8, 2)
    patterns += np.random.default_rng(1).uniform(-1, 1, (CLASSES, 1, 1, 3))
    random = np.random.default_rng([2, shift])
    labels = random.permutation(count) % CLASSES
    contrast = random.uniform(10, 60, (count, 1, 1, 1)) if shift >= 2 else 60
    noise = random.normal(0, 30 if shift >= 2 else 15, (count, 32, 32, 3))
    pixels = (128 + contrast * patterns[labels] + noise).clip(0, 255).astype(np.uint8)
    return ImageSet(labels, tuple(map(str, range(classes))), pixels.__getitem__)
