"""Weights from a stand-in for the Hugging Face hub, on the loopback interface."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants

from shiftlab.errors import ShiftlabError
from shiftlab.models.catalog import ModelCatalog
from shiftlab.models.weights.fetching import fetch_weights

WEIGHTS = b"weights" * 100
DIGEST = hashlib.sha256(WEIGHTS).hexdigest()


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(WEIGHTS)))
        self.send_header("ETag", f'"{DIGEST}"')
        self.send_header("X-Repo-Commit", "1" * 40)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"" if self.server.waited < self.server.broken_for else WEIGHTS)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.status, hub.broken_for, hub.waited = 200, 0, 0
        address = f"http://127.0.0.1:{hub.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "home"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(time, "sleep", lambda pause: setattr(hub, "waited", hub.waited + pause))
        threading.Thread(target=hub.serve_forever, args=(0.01,)).start()
        yield hub
        hub.shutdown()


def test_weights_outlast_an_outage_and_land_in_the_data_folder(hub, tmp_path):
    hub.broken_for, catalog = 120, ModelCatalog({}, tmp_path / "data")
    assert fetch_weights(catalog, "beit_b16")["sha256"] == DIGEST
    assert catalog.path("beit_b16").is_relative_to(tmp_path / "data")
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(("status", "waits"), [(200, True), (503, True), (403, False)])
def test_a_lasting_fault_ends_in_a_cure(hub, tmp_path, status, waits):
    hub.status, hub.broken_for = status, float("inf")
    with pytest.raises(ShiftlabError, match=r"Cannot download timm/beit.*beit_b16\.weights"):
        fetch_weights(ModelCatalog({}, tmp_path), "beit_b16")
    assert hub.waited >= 300 if waits else not hub.waited


def test_weights_without_a_checksum_are_reported_as_unverified(hub, tmp_path, capsys):
    for own, warned in [({}, True), ({"beit_b16": {"checksum": DIGEST}}, False)]:
        fetch_weights(ModelCatalog(own, tmp_path), "beit_b16")
        assert ("beit_b16 is unverified" in capsys.readouterr().err) == warned
