"""Files of labels, as spreadsheets and programs save them."""

import unicodedata

import pytest

from shiftlab.data.folders.columns import Columns
from shiftlab.data.folders.listing import scan
from shiftlab.errors import ShiftlabError
from tests.data.helpers import touch_files

CAFE_ON_MACOS = unicodedata.normalize("NFD", "café")
HEADINGS = "path,label\n"
ROWS = '"café, 1.png",cat\nx/b.JPG,dog\ny/c.png,eel\n'
CSV = HEADINGS + ROWS

# Each of these labels the three images "cat", "dog" and "eel".
READABLE_FILES = {
    "plain CSV": CSV,
    "saved on Windows": "\ufeff" + CSV.replace("\n", "\r\n"),
    "saved on an old Mac": CSV.replace("\n", "\r"),
    "no headings": ROWS,
    "two files joined": CSV + CSV,
    "unusual headings": "Picture,breed,\n" + ROWS,
    "no-break space": CSV.replace(", 1", ",\u00a01"),
    "title and blank rows": "My photos,\n,\n" + CSV + ",\n\n",
    "labels first": 'cat,"café, 1"\ndog,b\neel,c\n',
    "longer paths": (
        'path,label\n"./café, 1.png",cat\nC:\\photos\\x\\b.JPG,dog\n/data/photos/y/c.png,eel'
    ),
    "semicolons": (
        "sep=;\nFile Name ; Class;\ny/c.png ; eel;\n;;\nx\\b.JPG;dog\u00a0;\ncafé, 1.png;cat;\n"
    ),
    "tabs": f"id\tLABEL\tfile\n1\tcat\t{CAFE_ON_MACOS}, 1.png\n2\tdog\tb.jpg\n3\teel\tc\n",
    "one-hot": 'image,eel,cat,dog,unknown\n"café, 1",0.0,1.0,0.0,0\nb,0,0,1,0\nc,TRUE,,,\n',
    "list": "café, 1.png cat\nx/b.JPG dog\r\ny/c.png  eel\n",
    "list with headings": "path label\ncafé, 1.png cat\nx/b.JPG dog\ny/c.png eel",
    "JSON mapping": '{"café, 1.png": "cat", "x/b.JPG": "dog", "c": "eel"}',
    "JSON pairs": '{"labels": [["café, 1", "cat"], ["b", "dog"], ["c", "eel"]]}',
    "JSON records": (
        '[{"file": "café, 1", "kind": "cat"},\n'
        '{"file": "b", "kind": "dog"}, {"kind": "eel", "file": "c"}]'
    ),
    "JSON lines": (
        '{"id": "café, 1", "label": "cat"}\n'
        '{"id": "b", "label": "dog"}\n'
        '{"id": "c", "label": "eel"}\n'
    ),
}


@pytest.fixture
def labels_from(tmp_path):
    """Read a file with this text as the labels of three images. Keywords are those of `Columns`."""
    photos = tmp_path / "photos"
    touch_files(photos, f"{CAFE_ON_MACOS}, 1.png", "x/b.JPG", "y/c.png")

    def read(text, encoding="utf-8", **columns):
        file = tmp_path / "labels.csv"
        file.write_bytes(text.encode(encoding))
        return scan(photos, file, columns=Columns(**columns)).labels

    return read


@pytest.mark.parametrize("layout", READABLE_FILES)
def test_every_layout_gives_the_same_labels(labels_from, layout):
    assert labels_from(READABLE_FILES[layout]) == ["cat", "dog", "eel"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no columns headed 'path' and 'label'"),
        ("file,size,kind\nx/b.JPG,1,dog\n", "--label-column.*file, size, kind"),
        ("name,kind\nz.png,cat\n" + ROWS, "line 2: there is no image 'z.png'"),
        ("image,cat,dog\nb,1,0\nc,1,1\n", "one-hot.*line 3 marks 2"),
        ('{"b": "dog",\n"c" "eel"}', "not valid JSON.*line 2"),
        ('{"labels": [["b", ["dog"]]]}', "JSON of a layout"),
        ('{"images": [{"id": 1}], "annotations": [{"id": 1}]}', "JSON of a layout"),
        (CSV + "z.png,cat\n", "line 5: there is no image 'z.png'"),
        (CSV + "y/c.png,cat\n", "line 5.*both 'eel' and 'cat'"),
        (CSV.replace("y/c.png,eel\n", ""), r"no row for y/c\.png \(1 of 3"),
        (CSV.replace(",dog", ""), "line 3.*has no label"),
        (CSV.replace('"', ""), "line 2 has more than 2 columns"),
    ],
)
def test_a_refusal_names_the_place_and_the_cause(labels_from, text, message):
    with pytest.raises(ShiftlabError, match=message):
        labels_from(text)


def test_a_file_name_that_two_images_have_is_refused(labels_from, tmp_path):
    touch_files(tmp_path / "photos", "x/c.png")
    with pytest.raises(ShiftlabError, match=r"could be x/c\.png or y/c\.png"):
        labels_from(CSV.replace("y/c.png", "c.png"))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_told_to_save_as_utf8(labels_from, encoding):
    with pytest.raises(ShiftlabError, match="Save it as UTF-8"):
        labels_from(CSV, encoding)


def test_columns_are_named_by_heading_or_number_and_a_list_may_cover_a_part(labels_from):
    text = "file,size,Kind\nx/b.JPG,1,dog\ny/c.png,2,eel\n"
    assert labels_from(text, label="kind", only_listed=True) == ["dog", "eel"]
    assert labels_from(text, path="1", label="2", only_listed=True) == ["1", "2"]
    with pytest.raises(ShiftlabError, match="has no column 'breed'"):
        labels_from(text, label="breed")


def test_a_column_of_wordnet_ids_is_the_labels(labels_from):
    tiny_imagenet = "b.JPG\tn03444034\t0\t32\t44\t62\nc.png\tn04067472\t52\t55\t57\t59\n"
    assert labels_from(tiny_imagenet, only_listed=True) == ["n03444034", "n04067472"]


def test_the_column_that_holds_the_models_classes_is_the_labels(labels_from):
    text = "b,val,dog\nc,val,eel\n"
    assert labels_from(text, only_listed=True, classes=["cat", "dog", "eel"]) == ["dog", "eel"]
    with pytest.raises(ShiftlabError, match="--label-column"):
        labels_from(text, only_listed=True)


def test_images_and_labels_may_both_be_numbers(tmp_path):
    photos = tmp_path / "photos"
    touch_files(photos, "0.png", "1.png", "2.png")
    file = tmp_path / "labels.csv"
    file.write_text("digit,picture\n1,0\n1,1\n0,2.0\n")
    assert scan(photos, file).labels == ["1", "1", "0"]
