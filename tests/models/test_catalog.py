import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from shiftlab.errors import ShiftlabError
from shiftlab.models.builtin import PUBLISHED
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights import references
from shiftlab.models.weights.fetching import fetch_weights
from shiftlab.models.weights.pretrained import assemble

CATALOG = ModelCatalog({}, Path())


def test_the_catalogue_and_cards_need_no_torch():
    code = (
        "import sys, pathlib, shiftlab.models.weights.card, shiftlab.models.catalog as c;"
        "c.ModelCatalog({'mine': {'like': 'beit_b16'}}, pathlib.Path()).present('mine');"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_every_timm_tag_exists_and_has_the_normalisation_that_timm_records():
    specs = [CATALOG.spec(name) for name in PUBLISHED]
    tagged = [spec for spec in specs if spec.weights and references.kind(spec.weights) == "timm"]
    assert len(tagged) >= 13
    for spec in tagged:
        record = references.timm_record(spec.weights)
        assert (spec.mean, spec.std, spec.size) == (record["mean"], record["std"], record["size"])


@pytest.mark.parametrize("name", [name for name in CATALOG.names if name.startswith("tiny_")])
def test_every_tiny_model_builds_with_its_stated_width(name):
    module = assemble(CATALOG, name, 10).module
    head = module.get_classifier()
    head = head[0] if isinstance(head, tuple) else head
    assert head.in_features == CATALOG.spec(name).width
    assert module(torch.zeros(2, 3, 32, 32)).shape == (2, 10)


def test_recipes_merge_and_a_copy_claims_nothing_of_the_papers():
    own = {"Mine": {"like": "resnet26", "recipe": {"steps": 5, "lr": "1e-3"}}}
    spec = pickle.loads(pickle.dumps(ModelCatalog(own, Path()))).spec("mine")
    assert (spec.recipe.steps, spec.recipe.epochs, spec.recipe.lr) == (5, None, 0.001)
    assert (spec.recipe.batch_size, spec.label, spec.official) == (256, "mine", False)


def test_a_checkpoint_set_to_null_is_trained_by_its_papers_recipe():
    spec = ModelCatalog({"wrn40_2": {"weights": None}}, Path()).spec("wrn40_2")
    assert (spec.recipe.augmix, spec.recipe.epochs, spec.origin) == (True, 100, "trained here")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"like": "resnet26", "recipe": {"lr": -1}}, r"models\.mine\.recipe\.lr"),
        ({"like": "vit_b61"}, r"models\.mine\.like.*vit_b16"),
        ({"like": "vit_b16", "wieghts": "a.pt"}, "Did you mean 'weights'"),
        ({"like": "vit_b16", "checksum": "abc"}, "SHA-256"),
        ({"architecture": "resnet26", "weights": "a.pt", "size": 32}, r"mine\.mean: .*required"),
    ],
)
def test_a_faulty_model_is_refused_by_its_place(keys, message):
    with pytest.raises(ShiftlabError, match=message):
        ModelCatalog({"mine": keys}, Path())


def test_a_missing_local_file_is_a_problem_until_it_is_there(tmp_path):
    own = {"mine": {"like": "resnet26", "weights": "$SHIFTLAB_DATA/a.pt"}}
    catalog = ModelCatalog(own, tmp_path)
    assert str(tmp_path / "a.pt") in catalog.problems("mine")[0]
    (tmp_path / "a.pt").touch()
    assert catalog.problems("mine") == [] and catalog.present("mine")


def test_the_first_sum_of_a_hub_file_is_checked_afterwards(tmp_path, monkeypatch):
    file = tmp_path / "model.safetensors"
    monkeypatch.setattr(references, "cached", lambda *_: file)
    catalog = ModelCatalog({}, tmp_path)
    file.write_text("first")
    first = fetch_weights(catalog, "beit_b16")["sha256"]
    file.write_text("second")
    with pytest.raises(ShiftlabError, match=f"should have {first}"):
        fetch_weights(catalog, "beit_b16")


def test_a_read_only_root_is_a_problem_only_where_something_must_be_written(tmp_path, monkeypatch):
    catalog = ModelCatalog({"mixer_b16": {"checksum": "0" * 64}}, tmp_path)
    catalog.checksum_file("deit_b16").parent.mkdir()
    catalog.checksum_file("deit_b16").write_text("0" * 64)
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # no mode stops the superuser
    monkeypatch.setattr(references, "cached", lambda *_: catalog.checksum_file("deit_b16"))
    for name in ("vit_b16", "mixer_b16", "deit_b16", "tiny_vit_b16"):
        assert catalog.problems(name) == []
    for name, key in (("beit_b16", "checksum"), ("wrn28_10", "weights")):
        (problem,) = catalog.problems(name)
        assert all(word in problem for word in ("read-only", "SHIFTLAB_DATA", f"{name}.{key}"))


@pytest.mark.parametrize("like", ["tiny_vit_b16", "tiny_deit_b16", "tiny_beit_b16"])
def test_fine_tuning_starts_from_the_weights_at_a_new_size_with_a_zero_head(tmp_path, like):
    start = assemble(CATALOG, like, 10)
    start.save(tmp_path / "start.safetensors")
    own = {"like": like, "weights": "start.safetensors", "size": 48, "recipe": {"seed": 9}}
    module = assemble(ModelCatalog({"mine": own}, tmp_path, tmp_path), "mine", 3).module
    assert module(torch.ones(1, 3, 48, 48)).tolist() == [[0, 0, 0]]
    assert module.blocks[0].mlp.fc1.weight.equal(start.module.blocks[0].mlp.fc1.weight)


def test_a_normalisation_that_the_file_contradicts_is_refused(tmp_path):
    assemble(CATALOG, "tiny_resnet26", 10).save(tmp_path / "start.safetensors")
    own = {"like": "tiny_resnet26", "weights": "start.safetensors", "mean": 0.93}
    with pytest.raises(ShiftlabError, match="records the mean"):
        assemble(ModelCatalog({"mine": own}, tmp_path, tmp_path), "mine", 10)
