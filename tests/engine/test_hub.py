"""The hub's real client, against a stand-in hub and proxy on this machine's loopback."""

import hashlib
import os
import socket
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import huggingface_hub
import pytest
from huggingface_hub import constants
from tiny_encoders import save_tiny_encoder

from pylorus.core.errors import PylorusError
from pylorus.engine.encoders import load_encoder
from pylorus.engine.encoders.hub import hub_folder

LOOPBACK, COMMIT = "127.0.0.1", "a" * 40


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        path = self.server.files / self.path.rpartition("/")[2]
        content = path.read_bytes() if path.exists() else b""
        self.send_response(200 if content else 404)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", len(content))
        if not content:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return content

    def do_GET(self):
        content = self.do_HEAD()
        self.wfile.write(self.server.in_transit(content) if len(content) > 999 else content)

    def do_CONNECT(self):
        self.send_error(407)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server, look_up = ThreadingHTTPServer((LOOPBACK, 0), Hub), socket.getaddrinfo
    server.files, server.in_transit = save_tiny_encoder(tmp_path / "served"), bytes
    server.address = f"{LOOPBACK}:{server.server_port}"

    def only_this_server(host, port, *more, **named):
        assert (host, port) == server.server_address
        return look_up(host, port, *more, **named)

    def use(scheme):
        endpoint = f"{scheme}://{server.address}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(socket, "getaddrinfo", only_this_server)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    server.use = use
    use("http")
    huggingface_hub.close_session()
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        yield server
        server.shutdown()
    huggingface_hub.close_session()


def half_zeroed(content):
    return content[: len(content) // 2].ljust(len(content), b"\0")


@pytest.mark.parametrize("links", [True, False])
@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_a_damaged_download_is_fetched_again(hub, name, links):
    sound = load_encoder("someone/model")
    path = sound.weights_file.with_name(name)
    content = path.read_bytes()
    if not links:
        path.unlink()
        path.write_bytes(content)
        assert load_encoder("someone/model") == sound
    path.write_bytes(half_zeroed(content))
    assert load_encoder("someone/model") == sound and path.read_bytes() == content


@pytest.mark.parametrize(
    ("in_transit", "message"),
    [(lambda content: b"", "could not be downloaded"), (half_zeroed, "still damaged")],
)
def test_a_bad_connection_is_explained_and_leaves_nothing_wrong(hub, in_transit, message):
    hub.in_transit = in_transit
    with pytest.raises(PylorusError, match=message):
        load_encoder("someone/model")
    hub.in_transit = bytes
    assert load_encoder("someone/model").weights == load_encoder(hub.files).weights


@pytest.mark.parametrize(("scheme", "cause"), [("http", "407"), ("socks4", "socks4")])
def test_a_proxys_refusal_is_explained(hub, monkeypatch, scheme, cause):
    hub.use("https")
    monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://{hub.address}")
    with pytest.raises(PylorusError, match=f"{cause}.*proxy's settings"):
        load_encoder("someone/model")


@pytest.mark.parametrize(
    ("hub_id", "design", "is_usable"),
    [("owkin/phikon-v2", "dinov2", True), ("a/b", "dinov2", True), ("a/b", "vit", False)],
)
def test_what_transformers_fetched_serves_offline(hub, monkeypatch, hub_id, design, is_usable):
    (hub.files / "config.json").write_text(f'{{"model_type": "{design}"}}')
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    for name in ("config.json", "model.safetensors"):
        fetched = huggingface_hub.hf_hub_download(hub_id, name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    if is_usable:
        assert (hub_folder(hub_id) / "model.safetensors").samefile(fetched)
    else:
        with pytest.raises(PylorusError, match=r"but not its preprocessor_config\.json"):
            hub_folder(hub_id)
