import unicodedata

import pytest

from shiftlab.data.folders.labels import Columns
from shiftlab.data.folders.listing import number, scan
from shiftlab.errors import ShiftlabError

CAFE = unicodedata.normalize("NFD", "café")


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def test_a_no_break_space_makes_no_second_class():
    numbers, classes = number(["sea lion", "seal", "sea\u00a0lion"])
    assert (numbers.tolist(), classes) == ([0, 1, 0], ("sea lion", "seal"))


def test_class_folders_among_junk(tmp_path):
    images = [f"{CAFE}/a, b.JPG", "dog/2024/c.WebP", "dog/b.tiff"]
    junk = [".DS_Store", "dog/Thumbs.db", "dog/._b.tiff", ".git/x.png", "__MACOSX/dog/b.tiff"]
    listing = scan(make(tmp_path, *reversed(images), *junk, "dog/d.heic"))
    assert listing.paths == images
    assert listing.labels == ["café", "dog", "dog"]
    assert listing.skipped == ["dog/d.heic"]
    assert scan(tmp_path, classes=["Dog", "Café"]).labels == ["Café", "Dog", "Dog"]


def test_flat_and_mixed_folders(tmp_path):
    assert scan(make(tmp_path, "b.png", "a.jpeg")).labels is None
    with pytest.raises(ShiftlabError, match=r"a\.jpeg lies beside the class folders"):
        scan(make(tmp_path, "dog/c.png"))
    assert scan(tmp_path, labelled=False).paths == ["a.jpeg", "b.png", "dog/c.png"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    make(tmp_path, "store/a.png", "set/cat/b.png")
    (tmp_path / "set/dog").symlink_to(tmp_path / "store")
    (tmp_path / "set/cat/up").symlink_to(tmp_path / "set")
    assert scan(tmp_path / "set").paths == ["cat/b.png", "dog/a.png"]


def test_refused_folders(tmp_path):
    with pytest.raises(ShiftlabError, match="absent is not a folder"):
        scan(tmp_path / "absent")
    with pytest.raises(ShiftlabError, match=r"holds no images.*a\.heic"):
        scan(make(tmp_path, "a.heic", ".DS_Store"))
    with pytest.raises(ShiftlabError, match=r"a\.png has the unknown class 'dgo'.*mean 'dog'"):
        scan(make(tmp_path, "dgo/a.png"), classes=["cat", "dog"])


def test_numbering():
    numbers, classes = number(["n03888257", "n01440764", "N02102040"])
    assert (numbers.tolist(), len(classes)) == ([701, 0, 217], 1000)
    numbers, classes = number(["dog", "cat", "dog"])
    assert (numbers.tolist(), classes) == ([1, 0, 1], ("cat", "dog"))
    assert number(["007", "7.0", "0", "sea_lion"], ["0", "Sea lion", "7"])[0].tolist() == [
        2,
        2,
        0,
        1,
    ]
    assert number(["a", "A"], ["A", "a"])[0].tolist() == [1, 0]
    with pytest.raises(ShiftlabError, match="Unknown class 'misc'") as error:
        number(["n01440764", "misc"])
    assert len(str(error.value)) < 200


@pytest.fixture
def labels_from(tmp_path):
    folder = make(tmp_path / "photos", f"{CAFE}, 1.png", "x/b.JPG", "y/c.png")

    def read(text, encoding="utf-8", **columns):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return scan(folder, tmp_path / "labels.csv", columns=Columns(**columns)).labels

    return read


GOOD = 'path,label\n"café, 1.png",cat\nx/b.JPG,dog\ny/c.png,eel\n'


@pytest.mark.parametrize(
    "text",
    [
        GOOD,
        "\ufeff" + GOOD.replace("\n", "\r\n"),
        GOOD.replace("\n", "\r"),
        GOOD.removeprefix("path,label\n"),
        GOOD + GOOD,
        "Picture,breed,\n" + GOOD.partition("\n")[2],
        "café, 1.png cat\nx/b.JPG dog\r\ny/c.png  eel\n",
        GOOD.replace(", 1", ",\u00a01"),
        "path label\ncafé, 1.png cat\nx/b.JPG dog\ny/c.png eel",
        'cat,"café, 1"\ndog,b\neel,c\n',
        "My photos,\n,\n" + GOOD + ",\n\n",
        "sep=;\nFile Name ; Class;\ny/c.png ; eel;\n;;\nx\\b.JPG;dog\u00a0;\ncafé, 1.png;cat;\n",
        f"id\tLABEL\tfile\n1\tcat\t{CAFE}, 1.png\n2\tdog\tb.jpg\n3\teel\tc\n",
        '{"café, 1.png": "cat", "x/b.JPG": "dog", "c": "eel"}',
        '{"labels": [["café, 1", "cat"], ["b", "dog"], ["c", "eel"]]}',
        '[{"file": "café, 1", "kind": "cat"},\n{"file": "b", "kind": "dog"},'
        ' {"kind": "eel", "file": "c"}]',
        '{"id": "café, 1", "label": "cat"}\n{"id": "b", "label": "dog"}\n'
        '{"id": "c", "label": "eel"}\n',
        'image,eel,cat,dog,unknown\n"café, 1",0.0,1.0,0.0,0\nb,0,0,1,0\nc,TRUE,,,\n',
        'path,label\n"./café, 1.png",cat\nC:\\photos\\x\\b.JPG,dog\n/data/photos/y/c.png,eel',
    ],
)
def test_labels_as_spreadsheets_save_them(labels_from, text):
    assert labels_from(text) == ["cat", "dog", "eel"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no columns headed 'path' and 'label'"),
        ("file,size,kind\nx/b.JPG,1,dog\n", "--label-column.*file, size, kind"),
        ("name,kind\nz.png,cat\n" + GOOD.partition("\n")[2], "line 2: there is no image 'z.png'"),
        ("image,cat,dog\nb,1,0\nc,1,1\n", "one-hot.*line 3 marks 2"),
        ('{"b": "dog",\n"c" "eel"}', "not valid JSON.*line 2"),
        ('{"labels": [["b", ["dog"]]]}', "JSON of a layout"),
        ('{"images": [{"id": 1}], "annotations": [{"id": 1}]}', "JSON of a layout"),
        (GOOD + "z.png,cat\n", "line 5: there is no image 'z.png'"),
        (GOOD + "y/c.png,cat\n", "line 5.*both 'eel' and 'cat'"),
        (GOOD.replace("y/c.png,eel\n", ""), r"no row for y/c\.png \(1 of 3"),
        (GOOD.replace(",dog", ""), "line 3.*has no label"),
        (GOOD.replace('"', ""), "line 2 has more than 2 columns"),
    ],
)
def test_refused_labels(labels_from, text, message):
    with pytest.raises(ShiftlabError, match=message):
        labels_from(text)


def test_an_ambiguous_file_name(labels_from, tmp_path):
    make(tmp_path / "photos", "x/c.png")
    with pytest.raises(ShiftlabError, match=r"could be x/c\.png or y/c\.png"):
        labels_from(GOOD.replace("y/", ""))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_told_to_save_as_utf8(labels_from, encoding):
    with pytest.raises(ShiftlabError, match="Save it as UTF-8"):
        labels_from(GOOD, encoding)


def test_columns_are_named_by_heading_or_number_and_a_list_may_cover_a_part(labels_from):
    text = "file,size,Kind\nx/b.JPG,1,dog\ny/c.png,2,eel\n"
    assert labels_from(text, label="kind", only_listed=True) == ["dog", "eel"]
    assert labels_from(text, path="1", label="2", only_listed=True) == ["1", "2"]
    with pytest.raises(ShiftlabError, match="has no column 'breed'"):
        labels_from(text, label="breed")


def test_the_column_that_holds_the_models_classes_is_the_labels(labels_from):
    tiny_imagenet = "b.JPG\tn03444034\t0\t32\t44\t62\nc.png\tn04067472\t52\t55\t57\t59\n"
    assert labels_from(tiny_imagenet, only_listed=True) == ["n03444034", "n04067472"]
    text, classes = "b,val,dog\nc,val,eel\n", ["cat", "dog", "eel"]
    assert labels_from(text, only_listed=True, classes=classes) == ["dog", "eel"]
    with pytest.raises(ShiftlabError, match="--label-column"):
        labels_from(text, only_listed=True)


def test_numbers_as_images_and_as_labels(tmp_path):
    folder = make(tmp_path / "photos", "0.png", "1.png", "2.png")
    (tmp_path / "labels.csv").write_text("digit,picture\n1,0\n1,1\n0,2.0\n")
    assert scan(folder, tmp_path / "labels.csv").labels == ["1", "1", "0"]
    assert number(["10", "9", "0"])[1] == ("0", "9", "10")
