"""The safe default: several methods run side by side, and the evidence chooses among them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from shiftlab.methods.catalog import lookup
from shiftlab.methods.core.batch import TooFewImages
from shiftlab.methods.core.batchnorm import batch_norms
from shiftlab.methods.core.method import Method
from shiftlab.methods.core.moments import SourceStats
from shiftlab.methods.early_norm import EarlyNorm
from shiftlab.methods.fallback import NO_ANSWER, Guesses, Mix, Verdict, judge, read_mix

CANDIDATES = ("early_norm", "norm", "neo", "cfa")
OWN_SCALE = ("t3a", "lame", "roid", "cmf")  # their confidences cannot be compared with the model's
FEWEST = 32  # a stream is judged once this many images have come
REMEMBERED = 1024  # it is judged on this many of its latest images


def candidates(batch_stats: bool, source_stats: bool) -> list[str]:
    """The methods worth trying, given which statistics can be had."""
    names = ["early_norm", "norm"] if batch_stats else ["neo"]
    if source_stats:
        names.append("cfa")
    return names


def is_safe(method: Method) -> bool:
    """Whether `method` suits any mix of classes.

    Only Early NORM does, and the fallback rule was measured only at its default depth.
    """
    return isinstance(method, EarlyNorm) and method.settings.depth == EarlyNorm.Settings().depth


def verdict(method: Method, answers: Guesses, source: Guesses, mix: Mix) -> Verdict:
    """Judge a method's `answers` against the unadapted model's, by the rule for its kind."""
    own_scale = any(isinstance(method, lookup(name)) for name in OWN_SCALE)
    return judge(source, answers, mix, own_scale, any_mix=is_safe(method))


class Auto(Method):
    """Answers each batch with the candidate that the latest images favour, or else unadapted.

    `choice` names the candidate that answered last, and `verdicts` says why the others did not.
    """

    title = "Auto"

    def __init__(
        self, model: nn.Module, *, stats: SourceStats | None = None, **arguments: Any
    ) -> None:
        self.stats = stats  # type: ignore[assignment]  # optional here, and checked by a candidate
        super().__init__(model, **arguments)

    def start(self) -> None:
        names = candidates(
            batch_stats=bool(batch_norms(self.model)), source_stats=self.stats is not None
        )
        self.tried: Any = nn.ModuleDict({name: self._make_candidate(name) for name in names})
        self.answers: dict[str, list[np.ndarray]] = {}  # [predictions, confidences], by method
        self.choice = "source"

    def step(self, images: Tensor, labels: Tensor | None) -> Tensor:
        logits = {"source": self.predict(images).logits}
        for name, method in self.tried.items():
            try:
                logits[name] = method.network.readout.logits(method(images))
            except TooFewImages:
                logits[name] = logits["source"]
        for name in logits:
            self._remember(name, logits[name])

        verdicts = self.verdicts
        trusted = [name for name in verdicts if verdicts[name].trusted]
        self.choice = max(trusted, key=lambda name: verdicts[name].score, default="source")
        if self.choice != "source":
            self.mark_stepped()
        return logits[self.choice]

    @property
    def verdicts(self) -> Mapping[str, Verdict]:
        """The verdict on each candidate. There is none until enough images have come."""
        answers = {name: Guesses(*arrays) for name, arrays in self.answers.items()}
        if not answers or len(answers["source"].predictions) < FEWEST:
            return {}
        mix = read_mix(answers["source"], answers.get("early_norm"), self.network.classes)
        return {
            name: verdict(method, answers[name], answers["source"], mix)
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

    def _make_candidate(self, name: str) -> Method:
        return lookup(name)(
            self.model,
            stats=self.stats,
            seed=self.seed,
            among=self.network.among or None,
            precision=self.settings.precision,
        )

    def _remember(self, name: str, logits: Tensor) -> None:
        """Add a batch to a method's answers, and forget the oldest."""
        top = logits.softmax(1).max(1)
        answered = logits.isfinite().all(1)
        predictions = torch.where(answered, top.indices, NO_ANSWER).cpu().numpy()
        confidences = top.values.cpu().numpy()
        if name in self.answers:
            earlier = Guesses(*self.answers[name])
            predictions = np.concatenate([earlier.predictions, predictions])
            confidences = np.concatenate([earlier.confidences, confidences])
        self.answers[name] = [predictions[-REMEMBERED:], confidences[-REMEMBERED:]]
