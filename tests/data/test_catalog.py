"""What the catalogue knows of a set before it reads an image, and which entries it refuses."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from shiftlab.data.builtin import OFFICIAL
from shiftlab.errors import ShiftlabError
from tests.data.helpers import names_in

MANUAL = Path(__file__).parents[2] / "docs" / "data.md"
HEAVY_LIBRARIES = {"torch", "scipy", "pandas", "sklearn", "PIL", "requests"}

BUILD_A_CATALOG = """
from pathlib import Path
from shiftlab import errors, files, progress, schema, tensorfile
from shiftlab.data import catalog, classes, corruptions, specs
datasets = catalog.DataCatalog({}, Path("root"))
"""
LOOK_FOR_EVERY_SET = """
for name in datasets.names:
    datasets.problems(name)
"""


def heavy_libraries_imported_by(program, folder):
    command = [sys.executable, "-c", f"{program}\nimport sys\nprint(*sys.modules)"]
    modules = subprocess.check_output(command, cwd=folder, text=True).split()
    return HEAVY_LIBRARIES.intersection(modules)


def test_building_a_catalog_needs_no_heavy_library(tmp_path):
    assert heavy_libraries_imported_by(BUILD_A_CATALOG, tmp_path) == set()


def test_looking_for_files_needs_only_pillow_and_writes_nothing(tmp_path):
    assert heavy_libraries_imported_by(BUILD_A_CATALOG + LOOK_FOR_EVERY_SET, tmp_path) <= {"PIL"}
    assert names_in(tmp_path) == []


def test_nominal_facts_are_known_also_in_a_worker(make_catalog):
    catalog = pickle.loads(pickle.dumps(make_catalog()))
    assert catalog.lineage("imagenet_c_5000") == ["imagenet_c_5000", "imagenet_c"]
    assert catalog.count("imagenet_c_5000") == 5_000
    assert catalog.count("imagenet_noise") == 50_000
    assert catalog.count("svhn", "train") == 73_257
    assert catalog.count("cifar10_c", "train") is None
    assert round(catalog.download_bytes("imagenet_c") / 1e9, 1) == 50.2
    assert catalog.download_bytes("imagenet") == 0
    assert catalog.disk_bytes("imagenet_c_5000") == 0
    assert catalog.noise_sigma("cifar10_c", 5) == 0.1
    assert catalog.noise_sigma("imagenet_c", 5) == 0.38


def test_a_published_set_is_absent_until_it_is_downloaded(make_catalog):
    catalog = make_catalog()
    assert catalog.present("mnist5k_c")
    assert not catalog.present("cifar10")
    with pytest.raises(ShiftlabError, match="dvc repro -f download"):
        catalog.open("cifar10")


def test_the_published_files_are_official_wherever_they_come_from(make_catalog):
    catalog = make_catalog(
        imagenet={"path": "elsewhere"}, cifar10={"url": "https://mirror.example"}
    )
    assert {name for name in catalog.names if catalog.spec(name).official} == set(OFFICIAL)


@pytest.mark.parametrize("name", ["imagenet_c", "imagenet_c_5000"])
def test_a_changed_set_and_those_made_from_it_are_unofficial(make_catalog, name):
    spec = make_catalog(imagenet_c={"counts": {"test": 8}}).spec(name)
    assert not spec.official
    assert spec.label.startswith("unofficial")


def passages_about(file, reference):
    """The few lines that follow each mention of a file."""
    _, *after_each_mention = reference.split(f"{file}`")
    return [text[:330] for text in after_each_mention]


@pytest.mark.parametrize("name", [name for name in OFFICIAL if "files" in OFFICIAL[name]])
def test_addresses_sums_and_sizes_are_the_recorded_ones(make_catalog, shared, name):
    reference = (shared / "spec" / "datasets.md").read_text(encoding="utf-8")
    spec = make_catalog().spec(name)
    if name != "imagenet_sketch":  # the reference does not spell its address out
        assert all(url in reference for url in spec.url)
    for file, download in spec.files.items():
        _, _, digest = download.checksum.partition(":")
        passages = [text for text in passages_about(file, reference) if digest in text]
        assert passages, file
        if download.size:
            assert any(f"{download.size:,}" in text for text in passages), file


@pytest.mark.parametrize(
    ("datasets", "message"),
    [
        ({"mine": {"kind": "foldr"}}, r"datasets.mine.kind: .*Did you mean 'folder'"),
        ({"imagnet": {"path": "x"}}, "Did you mean 'imagenet'"),
        ({"imagenet": "x"}, "datasets.imagenet: should hold keys, such as 'path'"),
        ({"imagenet": {"pth": "x"}}, "datasets.imagenet: unknown key 'pth'. Did you mean 'path'"),
        ({"cifar10_c": {"kind": "corrupted"}}, "a name of its own"),
        ({"mnist5k": {"official": True}}, "datasets.mnist5k.official"),
        ({"usps": {"files": {"usps.bz2": {"checksum": "12"}}}}, "usps.bz2.checksum: write it as"),
        ({"usps": {"files": {"usps.bz": {}}}}, "Did you mean 'usps.bz2'"),
        ({"mine": {"kind": "arrays"}}, "'train', 'test' or both"),
        ({"mine": {"kind": "folder", "test": "x", "resize": 100}}, "'crop' is 224"),
        ({"mine": {"kind": "corrupted", "base": "mine", "constants": 32}}, "corrupted already"),
        ({"mine": {"kind": "corrupted", "base": "mnst", "constants": 32}}, "mean 'mnist'"),
        ({"mnist5k_c": {"constants": 64}}, "datasets.mnist5k_c.constants"),
        ({"mnist5k_c": {"corruptions": ["fogg"]}}, "Did you mean 'fog'"),
        ({"my set": {"kind": "arrays"}}, "is not a name"),
    ],
)
def test_a_bad_entry_names_its_place_and_cure(make_catalog, datasets, message):
    with pytest.raises(ShiftlabError, match=message):
        make_catalog(**datasets)


def test_paths_are_expanded(make_catalog, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    catalog = make_catalog(
        Mine={"kind": "Arrays", "train": "~/a.npz", "test": "$SHIFTLAB_DATA/b.npz"}
    )
    train_problem, test_problem = catalog.problems("mine")
    assert str(tmp_path / "home" / "a.npz") in train_problem
    assert str(tmp_path / "root" / "b.npz") in test_problem


def test_the_manuals_examples_are_valid(make_catalog):
    blocks = re.findall("```yaml(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    examples = [YAML(typ="safe").load(block) for block in blocks]
    own_copies, parts, own_sets = [make_catalog(**example["datasets"]) for example in examples]
    assert own_copies.spec("imagenet").official
    assert parts.spec("imagenet_c").severities == (5,)
    assert own_sets.lineage("birds_c") == ["birds_c", "birds"]


def test_the_manual_names_every_built_in_set(make_catalog):
    manual = MANUAL.read_text(encoding="utf-8")
    assert [name for name in make_catalog().names if f"`{name}`" not in manual] == []
