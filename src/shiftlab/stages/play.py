"""One small adaptation to watch, for notebooks/play.py. It needs no stage to have run."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib import pyplot as plt

from shiftlab import methods
from shiftlab.data.images import ImageSet
from shiftlab.engine import passes
from shiftlab.engine.streams import arrange, in_batches
from shiftlab.engine.training.finetune import produce
from shiftlab.errors import ShiftlabError
from shiftlab.methods.core.maths import bounded
from shiftlab.methods.core.method import Method
from shiftlab.models.checkpoint import Classifier
from shiftlab.report import style
from shiftlab.schema import fold
from shiftlab.study.study import Study

SHOWN = 400  # images in a plot of features
FISHER_IMAGES = 256
RATE_FACTOR = 25  # the stream is short
VIT = "tiny_vit_b16"
# The methods that need BatchNorm, a convolution or a rotation branch.
OTHER_MODELS = {
    **dict.fromkeys(["norm", "early_norm", "dua", "nhl", "oracle"], "tiny_resnet26"),
    "ttt": "tiny_resnet26_ttt",
}


class Played(NamedTuple):
    adapted: Method
    source: Method
    classifier: Classifier


class Playground:
    """Tiny models, trained here on first use, and a set's test images under one corruption."""

    def __init__(self, study: Study, data: str = "mnist5k_strong") -> None:
        self.study = study
        self.data = data
        source = study.data.lineage(data)[-1]
        self.train = study.data.open(source, "train")
        self.clean = study.data.open(source)
        self.target = self.clean
        self._classifier = cache(self._train)

    def shift(self, corruption: str, severity: int) -> None:
        """Choose the target, and show some of its images under the clean ones."""
        with _messages():
            self.target = self.study.data.open(self.data, "test", fold(corruption), severity)
            rows = np.linspace(0, len(self.target) - 1, 10).astype(int)
            _, grid = plt.subplots(2, len(rows), figsize=(style.PAGE, 1.5))
            sets = {"clean": self.clean, "shifted": self.target}
            for panels, (name, images) in zip(grid, sets.items(), strict=True):
                for axes, image in zip(panels, images.read(rows), strict=True):
                    style.show(axes, image)
                panels[0].set_ylabel(name)
            plt.show()

    def adapt(
        self,
        method: str,
        model: str | None = None,
        batch_size: int = 64,
        seed: int = 0,
        **settings: Any,
    ) -> Played | None:
        """Pass once over the target, by default with a model that suits the method, and plot the
        error along the stream."""
        with _messages():
            model = model or OTHER_MODELS.get(fold(method), VIT)
            played = self._begin(method, model, seed, settings)
            batches = in_batches(arrange("shuffled", [self.target.labels], seed), batch_size)
            both = {"source": played.source, fold(method): played.adapted}
            models = list(both.values())
            answers = passes.stream(models, played.classifier, self.target, batches, method)
            images_so_far = np.cumsum([len(rows) for rows in batches])
            _, axes = plt.subplots()
            for name, its_answers in zip(both, answers, strict=True):
                wrong = 100.0 * (its_answers.predictions != self.target.labels)
                label = style.literal(f"{both[name].title}: {wrong.mean():.1f} %")
                errors = [wrong[rows].mean() for rows in batches]
                axes.plot(images_so_far, errors, label=label, **style.line(name))
            axes.set(xlabel="Images seen", ylabel="Error of the batch (%)", ylim=(0, None))
            axes.set_title(style.literal(self.study.models.spec(model).label))
            axes.legend()
            plt.show()
            return played
        return None

    def features(self, played: Played | None) -> None:
        """The features h of the same images, along the two main axes of the clean ones."""
        if played is None:
            return

        def h(method: Method, images: ImageSet) -> torch.Tensor:
            sample = images.sample(SHOWN)
            pixels = torch.from_numpy(sample.read(np.arange(len(sample))))
            return bounded(method.features(played.classifier.preprocess(pixels)))

        clean = h(played.source, self.clean)
        views = {
            "Clean images": clean,
            "Shifted, before": h(played.source, self.target),
            f"Shifted, after {style.literal(played.adapted.title)}": h(played.adapted, self.target),
        }
        directions = torch.linalg.svd(clean - clean.mean(0), full_matrices=False).Vh[:2].T
        labels = self.clean.sample(SHOWN).labels
        figure, panels = plt.subplots(1, 3, sharex=True, sharey=True)
        for axes, (title, points) in zip(panels, views.items(), strict=True):
            dots = axes.scatter(*(points @ directions).T, s=5, c=labels, cmap="tab10")
            if points is not clean:
                title += f"\nmean distance to the clean: {(points - clean).norm(dim=1).mean():.2f}"
            axes.set(title=title, xticks=[], yticks=[])
        marks, names = dots.legend_elements(num=None)
        figure.legend(marks, names, title="Class", loc="outside right center")
        plt.show()

    def _begin(self, method: str, model: str, seed: int, settings: dict[str, Any]) -> Played:
        chosen = methods.load_file(method) if method.endswith(".py") else methods.lookup(method)
        settings = self.study.scale.grid.methods.get(fold(method), {}) | settings
        usual = chosen.Settings.parse(settings, chosen.title).model_dump()
        if usual.get("optimizer") == "sgd":
            settings = {"lr": RATE_FACTOR * usual["lr"]} | settings
        classifier = self._classifier(model)
        stats = None
        if chosen.needs_stats:
            layers = chosen.inner_layers
            stats = passes.measure(classifier, self.train, FISHER_IMAGES, model, layers=layers)
        adapted = chosen(classifier.module, stats=stats, seed=seed, **settings)
        return Played(adapted, methods.lookup("source")(classifier.module), classifier)

    def _train(self, model: str) -> Classifier:
        classes = len(self.train.classes)
        with TemporaryDirectory() as folder:
            resume = Path(folder, "resume")
            return produce(self.study.models, model, self.train, classes, "cpu", resume)


@contextmanager
def _messages() -> Iterator[None]:
    """A wrong name or setting gets its message, and no traceback."""
    try:
        yield
    except ShiftlabError as error:
        print(error, file=sys.stderr)
