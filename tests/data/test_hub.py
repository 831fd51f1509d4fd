"""Weights from a stand-in for the Hugging Face hub, on the loopback interface."""

import hashlib
import math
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
CURE = r"Cannot download timm/beit.*beit_b16\.weights"


class Hub(HTTPServer):
    """A hub that sends an empty body until its client has waited out an outage."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.status = 200
        self.outage_seconds = 0
        self.seconds_waited = 0

    def sleep(self, seconds):
        self.seconds_waited += seconds


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(WEIGHTS)))
        self.send_header("ETag", f'"{DIGEST}"')
        self.send_header("X-Repo-Commit", "1" * 40)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        if self.server.seconds_waited >= self.server.outage_seconds:
            self.wfile.write(WEIGHTS)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub() as hub:
        address = f"http://127.0.0.1:{hub.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "home"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(time, "sleep", hub.sleep)
        threading.Thread(target=hub.serve_forever, kwargs={"poll_interval": 0.01}).start()
        yield hub
        hub.shutdown()


def test_weights_outlast_an_outage_and_land_in_the_data_folder(hub, tmp_path):
    hub.outage_seconds = 120
    catalog = ModelCatalog({}, tmp_path / "data")
    assert fetch_weights(catalog, "beit_b16")["sha256"] == DIGEST
    assert catalog.path("beit_b16").is_relative_to(tmp_path / "data")
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize("status", [200, 503])
def test_a_lasting_outage_ends_in_a_cure_after_five_minutes(hub, tmp_path, status):
    hub.status = status
    hub.outage_seconds = math.inf
    with pytest.raises(ShiftlabError, match=CURE):
        fetch_weights(ModelCatalog({}, tmp_path), "beit_b16")
    assert hub.seconds_waited >= 5 * 60


def test_a_refusal_ends_in_a_cure_at_once(hub, tmp_path):
    hub.status = 403
    hub.outage_seconds = math.inf
    with pytest.raises(ShiftlabError, match=CURE):
        fetch_weights(ModelCatalog({}, tmp_path), "beit_b16")
    assert hub.seconds_waited == 0


def test_weights_without_a_checksum_are_reported_as_unverified(hub, tmp_path, capsys):
    fetch_weights(ModelCatalog({}, tmp_path), "beit_b16")
    assert "beit_b16 is unverified" in capsys.readouterr().err
    fetch_weights(ModelCatalog({"beit_b16": {"checksum": DIGEST}}, tmp_path), "beit_b16")
    assert "beit_b16 is unverified" not in capsys.readouterr().err
