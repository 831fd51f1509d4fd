"""Google's ViT-B/16 through our loader, against the same weights in the transformers library.

A pass over the 500 ImageNet images takes minutes, so the answers of transformers are recorded.
`python -m tests.models.test_googles_vit ../shared` records them again.
"""

import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
import torch

from shiftlab.data.catalog import DataCatalog
from shiftlab.engine import passes
from shiftlab.methods.source import Source
from shiftlab.models.weights.pretrained import open_model

REPOSITORY = "google/vit-base-patch16-224"
RECORDED = Path(__file__).with_name("googles_vit_answers.csv")  # one row for each image


def validation_images(shared, folder):
    with tarfile.open(shared / "data/imagenet_val_10_classes.tar") as archive:
        archive.extractall(folder, filter="data")
    data = DataCatalog({"x": {"kind": "folder", "test": str(folder), "crop": 224}}, folder)
    return data.open("x")


def test_the_recorded_answers_have_the_published_error(shared, tmp_path):
    labels = validation_images(shared, tmp_path).labels
    mistakes = pd.read_csv(RECORDED).prediction != labels
    # The paper has 18.6 over all classes, and 500 images have a standard error of 1.7.
    assert 100 * mistakes.mean() == pytest.approx(18.6, abs=3.5)


@pytest.mark.slow
def test_our_loader_gives_the_recorded_answers(shared, tmp_path, quick_initialisation):
    images = validation_images(shared, tmp_path)
    two_of_each_class = np.arange(0, len(images), 25)
    classifier = open_model("vit_b16")
    source = Source(classifier.module)
    (answers,) = passes.stream([source], classifier, images, [two_of_each_class], "ViT")
    recorded = pd.read_csv(RECORDED).iloc[two_of_each_class]
    assert answers.predictions.tolist() == recorded.prediction.tolist()
    assert answers.confidences == pytest.approx(recorded.confidence.tolist(), abs=1e-4)


def record(images):
    import transformers

    # The network was trained with this epsilon, though its configuration on the hub has 1e-12.
    model = transformers.ViTForImageClassification.from_pretrained(REPOSITORY, layer_norm_eps=1e-6)
    processor = transformers.ViTImageProcessor.from_pretrained(REPOSITORY)
    logits = []
    for rows in np.array_split(np.arange(len(images)), 100):
        inputs = processor(list(images.read(rows)), return_tensors="pt")
        with torch.no_grad():
            logits.append(model(**inputs).logits)
    confidences, predictions = torch.cat(logits).softmax(1).max(1)
    answers = pd.DataFrame({"prediction": predictions, "confidence": confidences})
    answers.to_csv(RECORDED, index=False, float_format="%.6f")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        record(validation_images(Path(sys.argv[1]), Path(scratch)))
