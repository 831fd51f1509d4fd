"""A server for the miniatures of the published sets, which can fail as real servers do.

mirror.build(folder)
with mirror.serve(folder) as server:
    catalog = DataCatalog(mirror.overrides(server.url), root=folder / "data")
"""

import hashlib
import threading
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests import miniatures

_SIGN_IN_PAGE = b"<!DOCTYPE html><html><body>Please sign in.</body></html>"
_COUNTS = {  # of the sets that do not have the two usual splits
    "cifar10_c": {"test": miniatures.COUNTS["test"]},
    "cifar100_c": {"test": miniatures.COUNTS["test"]},
    "imagenet": {"train": len(miniatures.TRAIN_PATHS), "test": len(miniatures.VAL_PATHS)},
    "imagenet_c": {"test": len(miniatures.VAL_PATHS)},
    "imagenet_sketch": {"test": len(miniatures.SKETCH_PATHS)},
}


def build(folder):
    """Write each set's files to `folder/<set>/`.

    ImageNet is not served. It goes where a user whose SHIFTLAB_DATA is `folder/data` would put it.
    """
    for name, files in miniatures.published_files().items():
        place = folder / "data" / name if name == "imagenet" else folder / name
        place.mkdir(parents=True, exist_ok=True)
        for file, content in files.items():
            (place / file).write_bytes(content)


def overrides(url):
    """The `datasets` of a params.yaml that takes every published set from the server at `url`."""
    datasets = {"imagenet_c_5000": {"counts": {"test": len(miniatures.ROBUSTBENCH_PATHS)}}}
    for name, files in miniatures.published_files().items():
        datasets[name] = {
            "counts": dict(_COUNTS.get(name, miniatures.COUNTS)),
            "unpacked_bytes": sum(len(content) for content in files.values()),
            "files": {file: _checksum_and_size(content) for file, content in files.items()},
        }
        if name != "imagenet":
            datasets[name]["url"] = f"{url}/{name}"
    return datasets


def _checksum_and_size(content):
    return {"checksum": f"sha256:{hashlib.sha256(content).hexdigest()}", "size": len(content)}


class Request(NamedTuple):
    file: str
    byte_range: str | None


class RetryAfter(NamedTuple):
    """The fault of answering "429 Too Many Requests", with this value in the header."""

    value: str


@contextmanager
def serve(folder, faults=None):
    """Serve `folder` on the loopback interface.

    `faults` maps a file's name to what befalls its next requests, in turn:

    - "html": a sign-in page;
    - "truncate": half the file, as if it were all;
    - "drop": the connection ends halfway;
    - "corrupt": the right length but the wrong bytes;
    - "no_range": the whole file, whatever range was asked for;
    - an HTTP status, or a `RetryAfter`.
    """
    with _Server(folder, faults or {}) as server:
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01})
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()


class _Server(ThreadingHTTPServer):
    def __init__(self, folder, faults):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.folder = folder
        self.faults = faults
        self.requests = []
        self.user_agents = set()

    def next_fault(self, file):
        pending = self.faults.get(file)
        return pending.pop(0) if pending else None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.server.folder / self.path.lstrip("/")
        self.server.requests.append(Request(path.name, self.headers["Range"]))
        self.server.user_agents.add(self.headers["User-Agent"])
        fault = self.server.next_fault(path.name)
        if isinstance(fault, RetryAfter):
            self.send_response(HTTPStatus.TOO_MANY_REQUESTS)
            self.send_header("Retry-After", fault.value)
            self.end_headers()
        elif isinstance(fault, int):
            self.send_error(fault)
        elif not path.is_file():
            self.send_error(HTTPStatus.NOT_FOUND)
        else:
            self._send_file(path.read_bytes(), fault)

    def _send_file(self, content, fault):
        if fault == "html":
            content = _SIGN_IN_PAGE
        elif fault == "truncate":
            content = content[: len(content) // 2]
        elif fault == "corrupt":
            content = content[::-1]

        start = 0 if fault in ("html", "no_range") else self._first_byte_asked_for()
        if start >= len(content):
            self.send_error(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
            return
        if start:
            self.send_response(HTTPStatus.PARTIAL_CONTENT)
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        else:
            self.send_response(HTTPStatus.OK)
        body = content[start:]
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if fault == "drop":
            body = body[: len(body) // 2]
        self.wfile.write(body)

    def _first_byte_asked_for(self):
        byte_range = self.headers.get("Range", "bytes=0-")
        return int(byte_range.removeprefix("bytes=").removesuffix("-"))

    def log_message(self, *arguments):
        pass
