"""What several tests of data sets do."""

import numpy as np


def read_all(images):
    return images.read(np.arange(len(images)))


def write_files(folder, contents_by_path):
    for path, content in contents_by_path.items():
        file = folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)


def touch_files(folder, *paths):
    write_files(folder, dict.fromkeys(paths, b""))


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())
