"""Training by a recipe: its schedules, its loop, resuming, and low-rank updates."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from typer.testing import CliRunner

from shiftlab.cli.main import app
from shiftlab.data.images import ImageSet
from shiftlab.engine.training import finetune, loop, low_rank, objective
from shiftlab.engine.training.finetune import error, produce
from shiftlab.errors import ShiftlabError
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.spec import Recipe
from shiftlab.models.weights import update
from shiftlab.models.weights.pretrained import assemble
from tests import studies

PIXELS = np.random.default_rng(0).integers(0, 256, (32, 32, 32, 3), dtype=np.uint8)
IMAGES = ImageSet(np.arange(32) % 4, tuple("abcd"), PIXELS.__getitem__)


def catalog(folder, like="tiny_vit_b16", **recipe):
    recipe = {"steps": 6, "warmup": 2, "batch_size": 8} | recipe
    return ModelCatalog({"net": {"like": like, "recipe": recipe}}, folder)


def train(folder, images=IMAGES, **options):
    models = catalog(folder, **options)
    return produce(models, "net", images, len(IMAGES.classes), "cpu", folder / "resume")


def test_the_schedules_have_the_values_worked_by_hand():
    cosine = Recipe(steps=1000, warmup=200)
    rates = [loop.learning_rate(cosine, step, 1000, 1) for step in (0, 199, 200, 600)]
    assert rates == pytest.approx([0.03 / 200, 0.03, 0.03, 0.015])
    drops = Recipe(epochs=150, lr=0.1, schedule="step", drops=(75, 125))
    rates = [loop.learning_rate(drops, step, 1500, 10) for step in (749, 750, 1250)]
    assert rates == pytest.approx([0.1, 0.01, 0.001])


@pytest.mark.parametrize("micro_batch", [None, 5])
def test_training_equals_the_obvious_loop_with_or_without_accumulation(tmp_path, micro_batch):
    recipe = {"optimizer": "sgd", "lr": 0.1, "steps": 3, "warmup": 1, "batch_size": 32}
    trained = train(tmp_path, micro_batch=micro_batch, **recipe)

    model = assemble(catalog(tmp_path, **recipe), "net", 4).module.train()
    optimizer = torch.optim.SGD(model.parameters(), 0, momentum=0.9, weight_decay=0.05)
    inputs = torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 127.5 - 1
    for rate in (0.1, 0.1, 0.05):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        F.cross_entropy(model(inputs), torch.from_numpy(IMAGES.labels)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    torch.testing.assert_close(trained.module.state_dict(), model.state_dict(), atol=1e-5, rtol=0)
    wrong = model.eval()(inputs).argmax(1).numpy() != IMAGES.labels
    assert error(trained, IMAGES) == pytest.approx(100 * wrong.mean())


@pytest.mark.parametrize("like", ["tiny_vit_b16", "tiny_wrn40_2", "tiny_resnet26_ttt"])
def test_interrupted_training_resumes_to_the_same_bytes(tmp_path, monkeypatch, like):
    train(tmp_path / "calm", like=like).save(tmp_path / "calm.safetensors")
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    reads = []

    def read_until_interrupted(rows):
        if len(reads) == 3:
            raise KeyboardInterrupt
        return read(rows)

    def read(rows):
        reads.append(rows)
        return PIXELS[rows]

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, replace(IMAGES, read=read_until_interrupted), like=like)
    reads.clear()
    train(tmp_path, replace(IMAGES, read=read), like=like).save(tmp_path / "resumed.safetensors")
    assert len(reads) == 3  # the steps that were left, of six
    resumed = (tmp_path / "resumed.safetensors").read_bytes()
    assert resumed == (tmp_path / "calm.safetensors").read_bytes()


def test_training_that_diverges_names_the_rate(tmp_path):
    with pytest.raises(ShiftlabError, match=r"diverged.*models\.net\.recipe\.lr"):
        train(tmp_path, optimizer="sgd", lr=1e30, clip=None)


def test_the_jensen_shannon_divergence_worked_by_hand():
    views = torch.tensor([[[0.5, 0.5]], [[0.9, 0.1]], [[0.1, 0.9]]]).log()
    # The views' mean is the first view, and the other two are equally far from it.
    divergence = 0.9 * math.log(0.9 / 0.5) + 0.1 * math.log(0.1 / 0.5)
    assert objective.jensen_shannon(views).item() == pytest.approx(2 * divergence / 3)


@pytest.mark.parametrize("like", ["tiny_vit_b16", "tiny_resnet18"])
def test_a_low_rank_update_gives_the_trained_network_from_a_small_file(tmp_path, like):
    base = tmp_path / "base.safetensors"
    train(tmp_path, like=like).save(base)
    recipe = {"steps": 6, "warmup": 2, "batch_size": 8, "optimizer": "adamw", "lr": 0.01, "rank": 2}
    own = {"like": like, "weights": str(base), "recipe": recipe}
    models = ModelCatalog({"net": own}, tmp_path)
    start = assemble(models, "net", 4)
    learner = finetune.train(start, models.spec("net").recipe, IMAGES, tmp_path / "resume")
    file = tmp_path / "update"
    changes = low_rank.changes(learner.module)
    update.save(file, changes, learner.card, models.spec("net").recipe, IMAGES.classes)
    assert file.stat().st_size < base.stat().st_size / 2

    models = ModelCatalog({"net": own | {"trained": str(file)}}, tmp_path)
    loaded = produce(models, "net", None, 4, "cpu", tmp_path / "resume")
    images = start.preprocess(torch.from_numpy(PIXELS))
    with torch.no_grad():
        before = start.module(images)
        factored = learner.module(images)
        merged = loaded.module(images)
    assert (factored - before).abs().max() > 0.1
    torch.testing.assert_close(merged, factored, atol=0.01, rtol=0)  # halves keep three digits
    name = next(key.removesuffix(".up") for key in changes if key.endswith(".up"))
    change = loaded.module.get_parameter(name) - start.module.get_parameter(name)
    assert torch.linalg.matrix_rank(change.flatten(1), atol=1e-5) == 2

    with pytest.raises(ShiftlabError, match="was trained with the classes 4, not 5"):
        assemble(models, "net", 5)
    with pytest.raises(ShiftlabError, match="the class 'a' where the model's source has 'b'"):
        update.check_classes(file, "bacd")
    for key, value in {"lr": 0.02, "rank": 3, "flip": True, "seed": 1}.items():
        other = own | {"trained": str(file), "recipe": recipe | {key: value}}
        with pytest.raises(ShiftlabError, match=f"trained with the recipe's {key} .*, not {value}"):
            assemble(ModelCatalog({"net": other}, tmp_path), "net", 4)


def test_a_shipped_result_is_forgotten_once_the_training_changes(tmp_path):
    own = {
        "renamed": {"like": "vit_ti16_cifar100", "label": "Mine", "stats_images": 10},
        "longer": {"like": "vit_ti16_cifar100", "recipe": {"epochs": 2}},
        "other": {"like": "vit_ti16_cifar100", "source": "cifar10"},
    }
    models = ModelCatalog(own, tmp_path)
    assert [name for name in own if models.spec(name).needs_training] == ["longer", "other"]
    assert models.trained("renamed").is_file()


def test_the_train_command_writes_what_the_key_trained_reads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = studies.params()
    values["models"]["net"]["recipe"]["steps"] = 4
    studies.write_yaml(tmp_path / "params.yaml", values)
    command = ["train", "net", "net.safetensors"]
    assert CliRunner().invoke(app, command).exit_code == 0
    assert "exists" in str(CliRunner().invoke(app, command).exception)
    values["models"]["net"]["trained"] = "net.safetensors"
    models = studies.load(tmp_path, values).models
    history = assemble(models, "net", 10).card["history"]
    assert history[-1]["step"] == 4
