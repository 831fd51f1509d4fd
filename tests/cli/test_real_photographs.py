"""Real photographs, saved in every way that people save them, score as their clean copies do."""

import csv
import shlex
import tarfile
import unicodedata
from pathlib import Path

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


# Suffix, the mode of the picture, and how it is saved. All keep the pixels but the last.
WAYS = [
    (".JPG", "RGB", None),
    (".PNG", "RGB", lambda image, path: image.convert("RGBA").save(path)),
    (".WebP", "RGB", lambda image, path: image.save(path, lossless=True)),
    (".tiff", "RGB", lambda image, path: image.convert("CMYK").save(path)),
    (".TIF", "RGB", sideways),
    (".png", "RGB", sideways),
    (".png", "L", lambda image, path: image.save(path)),
    (".png", "L", sixteen_bits),
    (".tif", "L", sixteen_bits),
    (".jpeg", "RGB", lambda image, path: image.convert("CMYK").save(path, quality=100)),
]


@pytest.mark.slow
def test_messy_copies_score_as_clean_ones(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(shared / "data/imagenet_val_10_classes.tar") as archive:
        archive.extractall("all", filter="data")
    files, labels = sorted(Path("all").glob("*/*.JPEG")), [("File name", "Class")]
    for folder in ("clean", "messy", "train"):
        for wnid in {file.parent.name for file in files}:
            Path(folder, wnid).mkdir(parents=True)
            for junk in (".DS_Store", "Thumbs.db", "._a.jpg") if folder == "messy" else ():
                Path(folder, wnid, junk).write_bytes(b"\0\5\26\7")
    Path("flat").mkdir()
    for file in files[1::10]:
        Path("train", *file.parts[1:]).write_bytes(file.read_bytes())
    for row, file in enumerate(files[::5]):
        suffix, mode, save = WAYS[row % len(WAYS)]
        image, wnid = Image.open(file).convert(mode), file.parent.name
        image.convert("RGB").save(f"clean/{wnid}/{row:03}.png")
        name = f"{row:03} café, été{suffix}"
        path = Path("messy", wnid, unicodedata.normalize("NFD", name))
        save(image, path) if save else path.write_bytes(file.read_bytes())
        Path("flat", path.name).write_bytes(path.read_bytes())
        labels.append((name, wnid))
    with Path("labels.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows(labels)

    def adapt(words, out):
        line = f"adapt {words} --model resnet18.a1_in1k --method cfa --source train --out {out}"
        print(CliRunner().invoke(app, shlex.split(line), catch_exceptions=False).output)
        with Path(out, "predictions.csv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.DictReader(file))
        return {column: np.array([row[column] for row in rows]) for column in rows[0]}

    clean, messy = adapt("clean", "a"), adapt("messy", "b")
    flat = adapt("flat --labels labels.csv", "c")
    assert list(clean["label"]) == list(messy["label"]) == [wnid for _, wnid in labels[1:]]
    assert (clean["source_prediction"] == clean["label"]).mean() > 0.55
    assert set(clean["class_name"][clean["prediction"] == "n01440764"]) == {"tench"}
    for column in ("method_prediction", "source_prediction"):
        assert (clean[column] != messy[column]).sum() <= 2  # a tenth went through JPEG again
    for column in ("label", "prediction", "confidence"):
        assert list(flat[column]) == list(messy[column])
