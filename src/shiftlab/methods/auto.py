"""The safe default: several methods run side by side, and the evidence chooses among them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shiftlab.methods.catalog import lookup
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.network import TooFewImages
from shiftlab.methods.core.stats import SourceStats
from shiftlab.methods.early_norm import EarlyNorm
from shiftlab.methods.fallback import Mix, Said, Verdict, judge, read_mix

CANDIDATES = ("early_norm", "norm", "neo", "cfa")
OWN_SCALE = ("t3a", "lame", "roid", "cmf")  # their confidences cannot be compared with the model's
FEWEST = 32  # images, before which a stream is not judged
REMEMBERED = 1024  # the latest images, on which it is


def candidates(batch_stats: bool, source_stats: bool) -> list[str]:
    """The methods worth trying, given which statistics can be had."""
    names = ["early_norm", "norm"] if batch_stats else ["neo"]
    return [*names, "cfa"] if source_stats else names


def is_safe(method: Method) -> bool:
    """Whether it is the method that suits any mix of classes, as the rule was measured with it."""
    return isinstance(method, EarlyNorm) and method.settings.depth == EarlyNorm.Settings().depth


def verdict(method: Method, said: Said, source: Said, mix: Mix) -> Verdict:
    own_scale = isinstance(method, tuple(map(lookup, OWN_SCALE)))
    return judge(source, said, mix, own_scale, any_mix=is_safe(method))


class Auto(Method):
    """Answers each batch with the candidate that the latest images favour, or else unadapted.

    `choice` names the one that answered last, and `verdicts` says why each other did not.
    """

    title = "Auto"

    def __init__(self, model: nn.Module, *, stats: SourceStats | None = None, **rest: Any) -> None:
        self.stats = stats  # type: ignore[assignment]
        super().__init__(model, **rest)

    def start(self) -> None:
        shared: dict[str, Any] = {
            "stats": self.stats,
            "seed": self.seed,
            "among": self.network.among or None,
            "precision": self.settings.precision,
        }
        names = candidates(bool(batch_norms(self.model)), self.stats is not None)
        self.tried: Any = nn.ModuleDict({x: lookup(x)(self.model, **shared) for x in names})
        self.answers: dict[str, list[np.ndarray]] = {}  # predictions and confidences, by method
        self.choice = "source"

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        logits = {"source": self.predict(images).logits}
        for name, method in self.tried.items():
            try:
                logits[name] = method.network.readout.logits(method(images))
            except TooFewImages:
                logits[name] = logits["source"]
        for name, each in logits.items():
            self._remember(name, each)
        verdicts = self.verdicts
        trusted = (name for name in verdicts if verdicts[name].trusted)
        self.choice = max(trusted, key=verdicts.__getitem__, default="source")
        if self.choice != "source":
            self.mark_stepped()
        return logits[self.choice]

    @property
    def verdicts(self) -> Mapping[str, Verdict]:
        said = {name: Said(*answers) for name, answers in self.answers.items()}
        if not said or len(said["source"].predictions) < FEWEST:
            return {}
        mix = read_mix(said["source"], said.get("early_norm"), self.network.classes)
        return {
            name: verdict(method, said[name], said["source"], mix)
            for name, method in self.tried.items()
        }

    def features(self, images: Tensor) -> Tensor:
        if self.choice == "source":
            return super().features(images)
        return self.tried[self.choice].features(images)

    def frozen(self, batches: Iterable[Tensor] | None = None) -> nn.Module:
        if self.choice == "source":
            return super().frozen()
        chosen = self.tried[self.choice]
        chosen.network.recent = self.network.recent
        return chosen.frozen(batches)

    def _remember(self, name: str, logits: Tensor) -> None:
        confidences, predictions = logits.softmax(1).max(1)
        predictions = torch.where(logits.isfinite().all(1), predictions, -1)
        new = [predictions.cpu().numpy(), confidences.cpu().numpy()]
        old = self.answers.get(name, [each[:0] for each in new])
        pairs = zip(old, new, strict=True)
        self.answers[name] = [np.concatenate(pair)[-REMEMBERED:] for pair in pairs]
