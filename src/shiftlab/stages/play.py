"""One small adaptation to watch, for notebooks/play.py. It needs no stage to have run."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from matplotlib import pyplot as plt

from shiftlab import methods
from shiftlab.engine import passes
from shiftlab.engine.feeding import in_batches
from shiftlab.engine.streams import arrange
from shiftlab.engine.training.finetune import produce
from shiftlab.methods.core.maths import bounded
from shiftlab.methods.core.method import Method
from shiftlab.report import style
from shiftlab.study.study import Study

SHOWN = 400  # images in a plot of features
RATE_FACTOR = 25  # the stream is short


class Playground:
    """A model, trained here and now, and its source's test images under one corruption."""

    def __init__(self, study: Study, model: str, data: str) -> None:
        self.study, self.name, self.data = study, model, data
        source = study.models.spec(model).source
        self.train, self.clean = study.data.open(source, "train"), study.data.open(source)
        with TemporaryDirectory() as folder:
            classes, resume = len(self.train.classes), Path(folder, "resume")
            self.classifier = produce(study.models, model, self.train, classes, "cpu", resume)
        self.source = methods.adapt(self.classifier.module, "source")

    def shift(self, corruption: str, severity: int) -> None:
        """Choose the target, and show some of its images under the clean ones."""
        self.target = self.study.data.open(self.data, "test", corruption, severity)
        rows = np.linspace(0, len(self.target) - 1, 10).astype(int)
        _, grid = plt.subplots(2, len(rows), figsize=(style.PAGE, 1.5))
        for panels, images, name in zip(
            grid, (self.clean, self.target), ("clean", "shifted"), strict=True
        ):
            for axes, image in zip(panels, images.read(rows), strict=True):
                style.show(axes, image)
            panels[0].set_ylabel(name)
        plt.show()

    def adapt(self, method: str, batch_size: int = 64, seed: int = 0, **settings: Any) -> Method:
        """Pass once over the target, and plot the error along the stream."""
        chosen = methods.load_file(method) if method.endswith(".py") else methods.lookup(method)
        usual, stats = chosen.Settings().model_dump(), None
        if usual.get("optimizer") == "sgd":
            settings = {"lr": RATE_FACTOR * usual["lr"]} | settings
        if chosen.needs_stats:
            stats = passes.measure(
                self.classifier, self.train, 256, self.name, layers=chosen.inner_layers
            )
        adapted = chosen(self.classifier.module, stats=stats, seed=seed, **settings)
        order = arrange("shuffled", [self.target.labels], seed)
        batches = in_batches(order, batch_size)
        both = passes.stream([self.source, adapted], self.classifier, self.target, batches, method)
        _, axes = plt.subplots()
        for model, name, answers in zip(
            (self.source, adapted), ("source", method), both, strict=True
        ):
            wrong = 100.0 * (answers.predictions != self.target.labels)
            label = style.literal(f"{model.title}: {wrong.mean():.1f} %")
            seen = np.cumsum([len(rows) for rows in batches])
            axes.plot(
                seen, [wrong[rows].mean() for rows in batches], label=label, **style.line(name)
            )
        axes.set(xlabel="Images seen", ylabel="Error of the batch (%)", ylim=(0, None))
        axes.legend()
        plt.show()
        return adapted

    @torch.no_grad()
    def features(self, adapted: Method) -> None:
        """The features h of the same images, along the two main axes of the clean ones."""
        clean, shifted = self.clean.sample(SHOWN), self.target.sample(SHOWN)
        views = {
            "Clean images": (self.source, clean),
            "Shifted, before": (self.source, shifted),
            f"Shifted, after {style.literal(adapted.title)}": (adapted, shifted),
        }
        found = {}
        for title, (model, images) in views.items():
            pixels = torch.from_numpy(images.read(np.arange(len(images))))
            found[title] = bounded(model.predict(self.classifier.preprocess(pixels)).features)
        home = found["Clean images"]
        directions = torch.linalg.svd(home - home.mean(0), full_matrices=False).Vh[:2].T
        _, panels = plt.subplots(1, 3, sharex=True, sharey=True)
        for axes, (title, h) in zip(panels, found.items(), strict=True):
            axes.scatter(*(h @ directions).T, s=5, c=clean.labels, cmap="tab10")
            distance = f"\nmean distance to the clean: {(h - home).norm(dim=1).mean():.2f}"
            axes.set(title=title + distance * (h is not home), xticks=[], yticks=[])
        plt.show()
