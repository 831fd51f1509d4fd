"""Probes: short runs and trainings on tiny twins of the networks, described as JSON."""

import json
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from shiftlab.adoption.makers import MOMENTS, WEIGHTS
from shiftlab.engine.spec import Run, Stream
from shiftlab.engine.streams import Order, joins
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.settings import PARAMETER_SETS, GradientSettings
from shiftlab.models.builtin import BUILT_IN
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.spec import ModelSpec

Probe = dict[str, Any]
Network = dict[str, Any]  # the keys of a model in params.yaml

WITNESS = "witness"  # the method of the probes that try what all methods share
LARGEST_BATCH = 32
# Settings that multiply a method's work, or that a short stream would never reach.
_AT_MOST = {"copies": 4, "population": 4, "steps": 2, "reset_every": 2, "images": 8, "window": 48}
_PREACT = {"blocks": 1, "widths": [8, 16, 32], "stem_stride": 2}
_STAGES = {"blocks": [1, 1, 1, 1], "widths": [8, 16, 24, 32]}
_PATCHES = {"patch_size": 8, "embed_dim": 32, "depth": 4, "num_heads": 2}
_TIMM_RESNET = {"layers": [1, 1, 1, 1], "channels": [8, 16, 24, 32]}
# By the start of an architecture's name, the options that make it tiny. The first that fits counts.
_SHRUNK: dict[str, dict[str, Any]] = {
    "resnet18_ttt": _STAGES | {"groups": 2},
    "resnet18.": _TIMM_RESNET,
    "resnet18": _STAGES,
    "resnet26.": _TIMM_RESNET,
    "resnet26": _PREACT,
    "resnet": _TIMM_RESNET,
    "wrn": _PREACT | {"stem": 8},
    "cifar_resnet20": {"blocks": 1},
    "svhn_cnn": {},
    "vit_": _PATCHES,
    "deit_": _PATCHES,
    "beit_": _PATCHES,
}
_HALF = {"size": 32, "mean": 0.5, "std": 0.5}
CNN = {"architecture": "resnet26", "options": _PREACT, **_HALF}
VIT = {"architecture": "vit_tiny_patch16_224", "options": _PATCHES, **_HALF}
# Large enough for a batch to be sliced, and for its products to go to oneDNN.
WIDE_VIT = VIT | {"options": {"depth": 2}, "size": 224}


def twin(spec: ModelSpec) -> Network:
    """A tiny network of the model's family. One of an unknown family keeps its size."""
    network = spec.model_dump(
        mode="json", include={"architecture", "options", "size", "mean", "std"}
    )
    if spec.architecture.startswith("mixer"):
        options = {"patch_size": 8, "embed_dim": 32, "num_blocks": 2}
        return network | {"architecture": "mixer", "options": options, "size": 32}
    for start, options in _SHRUNK.items():
        if spec.architecture.startswith(start):
            return network | {"options": network["options"] | options, "size": 32}
    return network


def of_run(run: Run, network: Network, classes: int) -> Probe:
    """The run's method, settings and kind of stream, over two passes at most."""
    stream = run.stream
    settings = run.settings
    for name, most in _AT_MOST.items():
        if isinstance(settings.get(name), int):
            settings[name] = min(settings[name], most)
    short = Stream(
        data="probe",
        corruptions=("first", "second")[: len(stream.corruptions)],
        severity=2 if "gradual" in stream.order else None,
        order=stream.order,
        concentration=stream.concentration,
        batch_size=min(stream.batch_size, LARGEST_BATCH),
        then=(("further", None, None),)[: len(stream.then)],
        rounds=min(stream.rounds, 2),
        deadline=stream.deadline,
        clean="clean" if stream.clean else None,
    )
    probed = Run("twin", short, run.method, json.dumps(settings, sort_keys=True), 1)
    return {"work": run.method, "network": network, "classes": classes, "run": probed.to_json()}


def of_moments(network: Network) -> Probe:
    return {"work": MOMENTS, "network": network, "classes": 10}


def of_weights(spec: ModelSpec) -> Probe:
    """The whole of a short training by the model's recipe, from a checkpoint if it has one."""
    recipe = spec.recipe.model_dump(mode="json") if spec.recipe else None
    if recipe:
        for name, short in {"steps": 6, "epochs": 3, "micro_batch": 4}.items():
            if recipe[name]:
                recipe[name] = short
        recipe["warmup"] = min(recipe["warmup"], 2)
        recipe["drops"] = [1, 2][: len(recipe["drops"])]
        recipe["batch_size"] = 8
    start = {"checkpoint": spec.weights is not None, "trained": spec.trained is not None}
    return {"work": WEIGHTS, "network": twin(spec), "classes": 10, "recipe": recipe, **start}


def of_method(name: str, method: type[Method]) -> Iterator[Probe]:
    """Its defaults on each kind of network, and then each other choice of its own settings."""
    defaults = method.Settings().model_dump(mode="json")
    with_rotation = CNN | {"architecture": "resnet26_ttt", "options": _PREACT | {"groups": 2}}
    networks = [(with_rotation, 10)] if name == "ttt" else [(CNN, 10), (VIT, 1000)]
    stream = Stream("probe", batch_size=4 if name in ("ttt", "memo") else LARGEST_BATCH)
    for change in [{}, *_other_choices(method)]:
        run = Run("twin", stream, name, json.dumps(defaults | change), 1)
        yield from (of_run(run, network, classes) for network, classes in networks)


def of_built_in_models(models: ModelCatalog) -> Iterator[Probe]:
    return (of_weights(models.spec(name)) for name in BUILT_IN if not name.startswith("tiny_"))


def of_shared_code(models: ModelCatalog) -> Iterator[Probe]:
    """Each family of network, kind of stream and shared setting, with the witness."""

    def probe(network: Network, settings: dict[str, Any], **stream: Any) -> Probe:
        run = Run("twin", Stream("probe", **stream), WITNESS, json.dumps(settings), 1)
        return of_run(run, network, 10)

    for name in BUILT_IN:
        if not name.startswith("tiny_"):
            yield probe(twin(models.spec(name)), {})
    for order in get_args(Order):
        corruptions = ("first", "second") if joins(order) else ()
        yield probe(CNN, {}, order=order, corruptions=corruptions, concentration=0.1)
    yield probe(CNN, {}, rounds=2, clean="clean")
    yield probe(CNN, {}, deadline=1.0)
    yield probe(CNN, {}, order="continual", then=(("further", None, None),))
    shared: list[dict[str, Any]] = [{"modulate": name} for name in PARAMETER_SETS]
    shared += [{"steps": 2}, {"reset_every": 2}, {"window": 48}, {"clip": None}]
    shared += [{"optimizer": "adam"}, {"batch_stats": False}, {"precision": "bf16"}]
    yield from (probe(network, settings) for network in (CNN, VIT) for settings in shared)
    yield probe(WIDE_VIT, {}, batch_size=18)


def _other_choices(method: type[Method]) -> Iterator[dict[str, Any]]:
    for name, field in method.Settings.model_fields.items():
        if name in GradientSettings.model_fields:
            continue
        if isinstance(field.default, bool):
            yield {name: not field.default}
        elif get_origin(field.annotation) is Literal:
            yield from (
                {name: each} for each in get_args(field.annotation) if each != field.default
            )
