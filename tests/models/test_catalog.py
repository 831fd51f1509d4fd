"""The catalogue of models: its built-in entries, a user's own, and the files behind them."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from ruamel.yaml import YAML

from shiftlab.errors import ShiftlabError
from shiftlab.models import builtin
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights import hub_cache, references
from shiftlab.models.weights.fetching import fetch_weights
from shiftlab.models.weights.pretrained import assemble

CATALOG = ModelCatalog({}, Path())


PLANNING = """
import sys
from pathlib import Path

import shiftlab.cli.photos
import shiftlab.engine.answers
import shiftlab.engine.spec
import shiftlab.engine.streams
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights.card import read_card
from shiftlab.models.weights.fetching import fetch_weights

catalog = ModelCatalog({"mine": {"like": "beit_b16"}}, Path(sys.argv[1]))
for name in catalog.names:
    catalog.present(name)
fetch_weights(catalog, "mine")
fetch_weights(catalog, "resnet26_short")
assert read_card(catalog.path("resnet26_short"))["architecture"] == "resnet26"
print(*sys.modules)
"""


def put_in_hub_cache(cache, repository, file="model.safetensors"):
    """Lay a file out as huggingface_hub does after a download."""
    home = cache / f"models--{repository.replace('/', '--')}"
    commit = "1" * 40
    (home / "refs").mkdir(parents=True)
    (home / "refs/main").write_text(commit)
    path = home / "snapshots" / commit / file
    path.parent.mkdir(parents=True)
    path.write_text("weights")
    return path


def download_by_hand(catalog, name):
    repository = references.repository(catalog.spec(name).weights)
    return put_in_hub_cache(hub_cache.folder(catalog.root), repository)


def python_prints(code, *arguments):
    return subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).strip()


def test_planning_imports_no_heavy_library(tmp_path):
    download_by_hand(ModelCatalog({}, tmp_path), "beit_b16")
    imported = python_prints(PLANNING, tmp_path).split()
    assert not {"torch", "timm", "huggingface_hub", "pandas", "scipy"}.intersection(imported)


def test_every_built_in_model_is_valid():
    assert [CATALOG.spec(name).name for name in CATALOG.names] == list(builtin.BUILT_IN)


def test_the_built_in_models_read_as_they_would_in_params_yaml():
    """The parser of params.yaml follows a later YAML, and refuses a key that is repeated."""
    sections = YAML(typ="safe").load(Path(builtin.__file__).with_suffix(".yaml"))
    assert sections["papers"] | sections["real"] | sections["tiny"] == builtin.BUILT_IN
    assert sections["from_scratch"] == builtin.FROM_SCRATCH


@pytest.mark.parametrize("file", hub_cache.WEIGHTS_FILES)
def test_a_cached_file_is_found_where_the_hub_finds_it(tmp_path, monkeypatch, file):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "shared"))
    assert hub_cache.find("timm/net", tmp_path) is None
    for cache in (tmp_path / "shared", hub_cache.folder(tmp_path)):  # the second is preferred
        put_in_hub_cache(cache, "timm/net", file)
        expected = try_to_load_from_cache("timm/net", file, cache)
        assert hub_cache.find("timm/net", tmp_path) == Path(expected)


HUB_VARIABLES = ("HOME", "XDG_CACHE_HOME", "HF_HOME", "HUGGINGFACE_HUB_CACHE", "HF_HUB_CACHE")


def test_the_shared_cache_is_the_hubs_under_each_of_its_variables(tmp_path, monkeypatch):
    for variable in HUB_VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    code = "from huggingface_hub.constants import HF_HUB_CACHE; print(HF_HUB_CACHE)"
    for variable in HUB_VARIABLES:  # each overrides those before it
        monkeypatch.setenv(variable, str(tmp_path / variable))
        assert hub_cache.default_folder() == Path(python_prints(code))


def test_every_timm_tag_exists_and_has_the_normalisation_that_timm_records():
    specs = [CATALOG.spec(name) for name in builtin.PUBLISHED]
    tagged = [spec for spec in specs if spec.weights and references.kind(spec.weights) == "timm"]
    assert len(tagged) >= 13
    for spec in tagged:
        fields = references.timm_fields(spec.weights)
        assert spec.mean == fields["mean"]
        assert spec.std == fields["std"]
        assert spec.size == fields["size"]


@pytest.mark.parametrize("name", [name for name in CATALOG.names if name.startswith("tiny_")])
def test_every_tiny_model_builds_with_its_stated_width(name):
    module = assemble(CATALOG, name, 10).module
    head = module.get_classifier()
    if isinstance(head, tuple):  # a distilled DeiT has two
        head = head[0]
    assert head.in_features == CATALOG.spec(name).width
    assert module(torch.zeros(2, 3, 32, 32)).shape == (2, 10)


def test_recipes_merge_and_a_copy_claims_nothing_of_the_papers():
    own = {"Mine": {"like": "resnet26", "recipe": {"steps": 5, "lr": "1e-3"}}}
    as_a_worker_gets_it = pickle.loads(pickle.dumps(ModelCatalog(own, Path())))
    spec = as_a_worker_gets_it.spec("mine")
    assert spec.recipe.steps == 5
    assert spec.recipe.epochs is None
    assert spec.recipe.lr == 0.001
    assert spec.recipe.batch_size == 256
    assert spec.label == "mine"
    assert not spec.official


def test_a_checkpoint_set_to_null_is_trained_by_its_papers_recipe():
    spec = ModelCatalog({"wrn40_2": {"weights": None}}, Path()).spec("wrn40_2")
    assert spec.recipe.augmix
    assert spec.recipe.epochs == 100
    assert spec.origin == "trained here"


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
    assert catalog.problems("mine") == []
    assert catalog.present("mine")


def test_the_first_sum_of_a_hub_file_is_checked_afterwards(tmp_path):
    catalog = ModelCatalog({}, tmp_path)
    file = download_by_hand(catalog, "beit_b16")
    first = fetch_weights(catalog, "beit_b16")["sha256"]
    file.write_text("other weights")
    with pytest.raises(ShiftlabError, match=f"should have {first}"):
        fetch_weights(catalog, "beit_b16")


def test_a_read_only_root_is_a_problem_only_where_something_must_be_written(tmp_path, monkeypatch):
    catalog = ModelCatalog({"mixer_b16": {"checksum": "0" * 64}}, tmp_path)
    for name in ("vit_b16", "mixer_b16", "deit_b16", "beit_b16"):
        download_by_hand(catalog, name)
    catalog.checksum_file("deit_b16").write_text("0" * 64)
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # no mode stops the superuser
    for name in ("vit_b16", "mixer_b16", "deit_b16", "tiny_vit_b16"):
        assert catalog.problems(name) == []
    for name, key in {"beit_b16": "checksum", "wrn28_10": "weights"}.items():
        (problem,) = catalog.problems(name)
        assert all(word in problem for word in ("read-only", "SHIFTLAB_DATA", f"{name}.{key}"))


@pytest.mark.parametrize("like", ["tiny_vit_b16", "tiny_deit_b16", "tiny_beit_b16"])
def test_fine_tuning_starts_from_the_weights_at_a_new_size_with_a_zero_head(tmp_path, like):
    start = assemble(CATALOG, like, 10)
    start.save(tmp_path / "start.safetensors")
    own = {"like": like, "weights": "start.safetensors", "size": 48, "recipe": {"seed": 9}}
    catalog = ModelCatalog({"mine": own}, tmp_path, tmp_path)
    module = assemble(catalog, "mine", 3).module
    assert module(torch.ones(1, 3, 48, 48)).tolist() == [[0, 0, 0]]
    assert module.blocks[0].mlp.fc1.weight.equal(start.module.blocks[0].mlp.fc1.weight)


def test_a_normalisation_that_the_file_contradicts_is_refused(tmp_path):
    assemble(CATALOG, "tiny_resnet26", 10).save(tmp_path / "start.safetensors")
    own = {"like": "tiny_resnet26", "weights": "start.safetensors", "mean": 0.93}
    with pytest.raises(ShiftlabError, match="records the mean"):
        assemble(ModelCatalog({"mine": own}, tmp_path, tmp_path), "mine", 10)
