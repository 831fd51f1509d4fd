"""Generated frost against the benchmark's five photographs of it."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from shiftlab.data.corruptions import corrupt, ice
from shiftlab.data.readers.imagenet_classes import WNIDS


def read_images(path, rows):
    """The pixels of some `rows` of a tar file's sorted images, by name."""
    images = {}
    with tarfile.open(path) as archive:
        names = sorted(member.name for member in archive if member.isfile())
        for name in names[rows]:
            images[name] = np.asarray(Image.open(archive.extractfile(name)).convert("RGB"))
    return images


@pytest.fixture(scope="module")
def photographs(shared):
    return list(read_images(shared / "data/frost_textures.tar", rows=slice(5)).values())


def contrast_at_each_scale(pixels):
    grey = pixels.mean(axis=2)
    return [(grey[:, lag:] - grey[:, :-lag]).std() for lag in (1, 4, 16, 64)]


@pytest.mark.parametrize("number", range(5))
def test_a_pane_has_the_colour_and_contrast_of_its_photograph(photographs, number):
    real = photographs[number]
    ours = ice.pane(number)
    assert ours.mean(axis=(0, 1)) == pytest.approx(real.mean(axis=(0, 1)), abs=2)
    assert contrast_at_each_scale(ours) == pytest.approx(contrast_at_each_scale(real), rel=1 / 3)


@pytest.mark.slow
def test_generated_frost_harms_a_resnet_as_the_photographs_do(shared, photographs, monkeypatch):
    import torch

    from shiftlab.models.weights.pretrained import open_model

    every_other = slice(None, None, 2)
    images = read_images(shared / "data/imagenet_val_10_classes.tar", every_other)
    clean = np.stack(list(images.values()))
    labels = [WNIDS.index(Path(name).parent.name) for name in images]
    model = open_model("resnet18.a1_in1k")
    model.module.to(memory_format=torch.channels_last)  # a CPU convolves this layout faster

    @torch.inference_mode()
    def error_under_frost():
        frosted = corrupt(clean, "frost", 5, constants=224, seeds=range(len(clean)), jpeg=85)
        batches = torch.from_numpy(frosted).split(25)
        logits = torch.cat([model.module(model.preprocess(batch)) for batch in batches])
        predictions = logits.argmax(1).numpy()
        return 100 * (predictions != labels).mean()

    def crop_a_photograph(rng, height, width, shrink):
        photograph = photographs[rng.integers(5)]
        whole_height, whole_width, _ = photograph.shape
        top, left = rng.integers([whole_height - height, whole_width - width])
        return photograph[top : top + height, left : left + width]

    generated = error_under_frost()
    monkeypatch.setattr(ice, "crop", crop_a_photograph)
    real = error_under_frost()
    print(f"generated {generated:.1f} %, photographs {real:.1f} %")
    assert generated == pytest.approx(real, abs=5)
