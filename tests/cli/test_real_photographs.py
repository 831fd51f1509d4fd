"""Real photographs, saved in every way that people save them, score as their clean copies do."""

import csv
import shlex
import tarfile
import unicodedata
from collections.abc import Callable
from pathlib import Path
from shutil import copyfile
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from shiftlab.cli.main import app


def sideways(image, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)


def sixteen_bits(image, path):
    Image.fromarray(np.asarray(image).astype(np.uint16) * 257).save(path)


class Format(NamedTuple):
    suffix: str
    mode: str  # of the picture
    save: Callable | None  # None copies the original file


# All keep the pixels but the last.
FORMATS = [
    Format(".JPG", "RGB", None),
    Format(".PNG", "RGB", lambda image, path: image.convert("RGBA").save(path)),
    Format(".WebP", "RGB", lambda image, path: image.save(path, lossless=True)),
    Format(".tiff", "RGB", lambda image, path: image.convert("CMYK").save(path)),
    Format(".TIF", "RGB", sideways),
    Format(".png", "RGB", sideways),
    Format(".png", "L", lambda image, path: image.save(path)),
    Format(".png", "L", sixteen_bits),
    Format(".tif", "L", sixteen_bits),
    Format(".jpeg", "RGB", lambda image, path: image.convert("CMYK").save(path, quality=100)),
]
LITTER = (".DS_Store", "Thumbs.db", "._a.jpg")


def make_folders(wnids):
    Path("flat").mkdir()
    for wnid in wnids:
        for folder in ("clean", "messy", "train"):
            Path(folder, wnid).mkdir(parents=True)
        for name in LITTER:
            Path("messy", wnid, name).write_bytes(b"\0\5\26\7")


def write_copies(files):
    """Write each photograph to `clean`, `messy` and `flat`, and its label to labels.csv."""
    labels = {}
    for row, file in enumerate(files):
        suffix, mode, save = FORMATS[row % len(FORMATS)]
        wnid = file.parent.name
        image = Image.open(file).convert(mode)
        image.convert("RGB").save(f"clean/{wnid}/{row:03}.png")
        name = f"{row:03} café, été{suffix}"
        messy = Path("messy", wnid, unicodedata.normalize("NFD", name))  # as macOS spells it
        if save:
            save(image, messy)
        else:
            copyfile(file, messy)
        copyfile(messy, Path("flat", messy.name))
        labels[name] = wnid
    with Path("labels.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([("File name", "Class"), *labels.items()])


def adapt(words, out):
    """Run the command, and return the columns of its predictions."""
    line = f"adapt {words} --model resnet18.a1_in1k --method cfa --source train --out {out}"
    CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    with Path(out, "predictions.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    columns = {}
    for name in rows[0]:
        columns[name] = np.array([row[name] for row in rows])
    return columns


@pytest.mark.slow
def test_messy_copies_score_as_clean_ones(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(shared / "data/imagenet_val_10_classes.tar") as archive:
        archive.extractall("all", filter="data")
    files = sorted(Path("all").glob("*/*.JPEG"))
    make_folders({file.parent.name for file in files})
    for file in files[1::10]:
        copyfile(file, Path("train", file.parent.name, file.name))
    targets = files[::5]
    write_copies(targets)

    clean = adapt("clean", "a")
    messy = adapt("messy", "b")
    flat = adapt("flat --labels labels.csv", "c")
    assert list(clean["label"]) == list(messy["label"]) == [file.parent.name for file in targets]
    assert (clean["source_prediction"] == clean["label"]).mean() > 0.55
    assert set(clean["class_name"][clean["prediction"] == "n01440764"]) == {"tench"}
    for column in ("method_prediction", "source_prediction"):
        assert (clean[column] != messy[column]).sum() <= 2  # a tenth went through JPEG again
    for column in ("label", "prediction", "confidence"):
        assert list(flat[column]) == list(messy[column])
