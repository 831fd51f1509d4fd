import tarfile

import numpy as np
import pytest
from PIL import Image

from shiftlab.data.corruptions import corrupt, ice
from shiftlab.data.folders.listing import number


def pictures(path, rows):
    with tarfile.open(path) as archive:
        names = sorted(member.name for member in archive if member.isfile())[rows]
        images = [Image.open(archive.extractfile(name)).convert("RGB") for name in names]
    return names, [np.asarray(image) for image in images]


@pytest.mark.slow
def test_generated_frost_harms_a_resnet_as_the_photographs_do(shared, monkeypatch):
    import torch

    from shiftlab.models.weights.pretrained import open_model

    names, images = pictures(shared / "data/imagenet_val_10_classes.tar", np.s_[::2])
    labels, _ = number([name.split("/")[-2] for name in names])
    _, panes = pictures(shared / "data/frost_textures.tar", np.s_[:5])
    model = open_model("resnet18.a1_in1k")

    @torch.no_grad()
    def error():
        frosted = corrupt(np.stack(images), "frost", 5, constants=224, seeds=range(250), jpeg=85)
        logits = [model.module(model.preprocess(x)) for x in torch.from_numpy(frosted).split(25)]
        return 100 * (torch.cat(logits).argmax(1).numpy() != labels).mean()

    def photograph(rng, height, width, shrink):
        pane = panes[rng.integers(5)]
        top, left = rng.integers([pane.shape[0] - height, pane.shape[1] - width])
        return pane[top : top + height, left : left + width]

    generated = error()
    monkeypatch.setattr(ice, "crop", photograph)
    real = error()
    print(f"generated {generated:.1f} %, photographs {real:.1f} %")
    assert generated == pytest.approx(real, abs=5)
