"""Miniatures of the eleven published sets, in their makers' formats, and a server for them.

    mirror.build(folder)
    with mirror.serve(folder) as server:
        catalog = DataCatalog(mirror.overrides(server.url), root=folder / "data")

`build` writes the public files to `folder/<set>/`, and ImageNet's three tars to
`folder/data/imagenet/`, where a user whose SHIFTLAB_DATA is `folder/data` would put them.
"""

import bz2
import gzip
import hashlib
import io
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from PIL import Image
from scipy.io import savemat

from shiftlab.data.corruptions import CORRUPTIONS
from shiftlab.data.readers.imagenet_classes import robustbench_files

ROWS = {"train": 40, "test": 20}  # of every small set
LISTED = robustbench_files()[:4]  # four images of four classes
WNIDS = sorted(path.partition("/")[0] for path in LISTED)
VAL = sorted([*LISTED, *(f"{w}/ILSVRC2012_val_{k:08d}.JPEG" for k, w in enumerate(WNIDS, 1))])
TRAIN = [f"{wnid}/{wnid}_{k}.JPEG" for wnid in WNIDS for k in range(3)]
SKETCHES = [f"{wnid}/sketch_{k}.JPEG" for wnid in WNIDS for k in range(2)]
FAMILIES = {"noise": (0, 3), "blur": (3, 7), "weather": (7, 11), "digital": (11, 15)}


def labels(split, classes=10):
    """Every digit occurs. Among a hundred classes, so do the first and the last."""
    return (np.arange(ROWS[split]) * 3 + (split == "test")) % 10 * (classes - 1) // 9


def pixels(split, side=32, channels=(3,)):
    """Noise, brighter for a higher label, so that a model has something to learn."""
    shape = (ROWS[split], side, side, *channels)
    noise = np.random.default_rng(ROWS[split]).integers(64, size=shape)
    return (noise.T + 20 * labels(split)).T.astype(np.uint8)


def corrupted(corruption, severity):
    return pixels("test") + np.uint8(CORRUPTIONS.index(corruption) // 3 + severity)


def photo(path, size=(96, 72), shift=0):
    """A JPEG whose red tells its class, whose green tells `shift` and whose blue is its own."""
    image = np.empty((size[1], size[0], 3), np.uint8)
    image[:] = 40 + 50 * WNIDS.index(path[:9]), 3 * shift, hashlib.md5(path.encode()).digest()[0]
    image[: size[1] // 8] //= 2
    return _saved(lambda file: Image.fromarray(image).save(file, "JPEG", quality=85))


def tar(members, compress=False):
    def write(file):
        with tarfile.open(fileobj=file, mode="w") as archive:
            for name, content in members.items():
                header = tarfile.TarInfo(name)
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))

    return _gzip(_saved(write)) if compress else _saved(write)


def _saved(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def _gzip(content):
    return gzip.compress(content, compresslevel=1, mtime=0)


def _mat(**arrays):
    # The first 116 bytes are free text, in which SciPy notes the time.
    return b"MATLAB 5.0 MAT-file".ljust(116) + _saved(lambda file: savemat(file, arrays))[116:]


def _npy(array):
    return _saved(lambda file: np.save(file, array))


def _cifar():
    def records(split, *columns):
        planes = pixels(split).transpose(0, 3, 1, 2).reshape(-1, 3072)
        return np.column_stack([*columns, planes]).astype(np.uint8)

    parts = [*np.split(records("train", labels("train")), 5), records("test", labels("test"))]
    names = [*(f"data_batch_{k}" for k in range(1, 6)), "test_batch"]
    ten = {f"cifar-10-batches-bin/{n}.bin": p.tobytes() for n, p in zip(names, parts, strict=True)}
    hundred = {
        f"cifar-100-binary/{split}.bin": records(split, labels(split), labels(split, 100)).tobytes()
        for split in ROWS
    }
    yield "cifar10", {"cifar-10-binary.tar.gz": tar(ten, compress=True)}
    yield "cifar100", {"cifar-100-binary.tar.gz": tar(hundred, compress=True)}
    for n in (10, 100):
        arrays = {c: np.concatenate([corrupted(c, s) for s in range(1, 6)]) for c in CORRUPTIONS}
        arrays["labels"] = np.tile(labels("test", n), 5).astype(np.uint8)
        members = {f"CIFAR-{n}-C/{name}.npy": _npy(array) for name, array in arrays.items()}
        yield f"cifar{n}_c", {f"CIFAR-{n}-C.tar": tar(members)}


def _digits():
    import torch

    svhn, mnist, mnist_m, usps = {}, {}, {}, {}
    for split, stem, text in (("train", "train", "usps.bz2"), ("test", "t10k", "usps.t.bz2")):
        y = labels(split)
        ten_for_zero = np.where(y == 0, 10, y)[:, None].astype(np.uint8)
        svhn[f"{split}_32x32.mat"] = _mat(X=pixels(split).transpose(1, 2, 3, 0), y=ten_for_zero)
        for kind, array in (("images-idx3", pixels(split, 28, ())), ("labels-idx1", y)):
            header = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
            mnist[f"{stem}-{kind}-ubyte.gz"] = _gzip(header + array.astype(np.uint8).tobytes())
        pair = io.BytesIO()
        torch.save((torch.tensor(pixels(split, 28)), torch.tensor(y)), pair)
        name = f"mnist_m_{split}.pt"
        mnist_m[f"{name}.tar.gz"] = tar({name: pair.getvalue()}, compress=True)
        values = (pixels(split, 16, ()).reshape(-1, 256) + 0.5) / 127.5 - 1
        lines = [
            f"{digit + 1} " + " ".join(f"{k}:{value:.6f}" for k, value in enumerate(row, 1)) + " \n"
            for digit, row in zip(y, values, strict=True)
        ]
        usps[text] = bz2.compress("".join(lines).encode())
    return {"svhn": svhn, "mnist": mnist, "mnist_m": mnist_m, "usps": usps}.items()


def _imagenet():
    ids = {wnid: len(WNIDS) - k for k, wnid in enumerate(WNIDS)}  # not in class order
    fields = [("ILSVRC2012_ID", "O"), ("WNID", "O"), ("words", "O"), ("num_children", "O")]
    rows = [*sorted((ids[w], w, "a class", 0) for w in WNIDS), (1001, "n00001740", "entity", 2)]
    truth = ["1"] * 50_000
    for path in VAL:
        truth[int(path[-13:-5]) - 1] = str(ids[path[:9]])
    devkit = {
        "meta.mat": _mat(synsets=np.array(rows, fields)[:, None]),
        "ILSVRC2012_validation_ground_truth.txt": "\n".join(truth).encode(),
    }
    devkit = {f"ILSVRC2012_devkit_t12/data/{name}": content for name, content in devkit.items()}
    classes = {f"{w}.tar": tar({p[10:]: photo(p) for p in TRAIN if p[:9] == w}) for w in WNIDS}
    clean = {
        "ILSVRC2012_img_train.tar": tar(classes),
        "ILSVRC2012_img_val.tar": tar({path[10:]: photo(path) for path in VAL}),
        "ILSVRC2012_devkit_t12.tar.gz": tar(devkit, compress=True),
    }

    def family(start, stop):
        members = {
            f"{CORRUPTIONS[k]}/{severity}/{path}": photo(path, (224, 224), 5 * k + severity)
            for k in range(start, stop)
            for severity in range(1, 6)
            for path in VAL
        }
        return tar(members, compress=True)  # as the published ones seem to be, despite their names

    def sketches(file):
        with zipfile.ZipFile(file, "w") as archive:
            for path in SKETCHES:
                archive.writestr(zipfile.ZipInfo(f"sketch/{path}"), photo(path))

    yield "imagenet", clean
    yield "imagenet_c", {f"{name}.tar": family(*span) for name, span in FAMILIES.items()}
    yield "imagenet_sketch", {"ImageNet-Sketch.zip": _saved(sketches)}


@cache
def published():
    """The bytes of every file, by set and name. They are the same in every process."""
    return dict([*_cifar(), *_digits(), *_imagenet()])


def build(folder):
    for name, files in published().items():
        place = folder / "data" / name if name == "imagenet" else folder / name
        place.mkdir(parents=True, exist_ok=True)
        for file, content in files.items():
            (place / file).write_bytes(content)


def overrides(url):
    """The `datasets` of a params.yaml that takes every published set from the server at `url`."""
    counts = {
        "cifar10_c": {"test": ROWS["test"]},
        "cifar100_c": {"test": ROWS["test"]},
        "imagenet": {"train": len(TRAIN), "test": len(VAL)},
        "imagenet_c": {"test": len(VAL)},
        "imagenet_sketch": {"test": len(SKETCHES)},
    }
    datasets = {"imagenet_c_5000": {"counts": {"test": len(LISTED)}}}
    for name, files in published().items():
        datasets[name] = {
            "counts": dict(counts.get(name, ROWS)),
            "unpacked_bytes": sum(map(len, files.values())),
            "files": {
                file: {"checksum": f"sha256:{hashlib.sha256(data).hexdigest()}", "size": len(data)}
                for file, data in files.items()
            },
        } | ({} if name == "imagenet" else {"url": f"{url}/{name}"})
    return datasets


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, wanted = self.server.folder / self.path.lstrip("/"), self.headers["Range"]
        self.server.requests.append((path.name, wanted))
        self.server.agents.add(self.headers["User-Agent"])
        fault = (self.server.faults.get(path.name) or [None]).pop(0)
        if isinstance(fault, tuple):
            self.send_response(429)
            self.send_header(*fault)
            return self.end_headers()
        if isinstance(fault, int) or not path.is_file():
            return self.send_error(fault or 404)
        body = path.read_bytes()
        if fault == "html":
            body, wanted = b"<!DOCTYPE html><html><body>Please sign in.</body></html>", None
        elif fault == "truncate":
            body = body[: len(body) // 2]
        elif fault == "corrupt":
            body = body[::-1]
        start = int(wanted[6:-1]) if wanted and fault != "no_range" else 0
        if start >= len(body):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.send_header("Content-Length", str(len(body) - start))
        self.end_headers()
        self.wfile.write(body[start : (start + len(body)) // 2 if fault == "drop" else None])

    def log_message(self, *arguments):
        pass


@contextmanager
def serve(folder, faults=None):
    """Serve `folder` on the loopback interface. The server has `url`, `faults` and `requests`.

    `faults` maps a file's name to what befalls its next requests, in turn: "html" (a sign-in
    page), "truncate" (half the file, as if it were all), "drop" (the connection ends halfway),
    "corrupt" (the right length but the wrong bytes), "no_range", an HTTP status, or a header to
    send with status 429.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.folder, server.faults, server.requests = folder, faults or {}, []
        server.agents = set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
