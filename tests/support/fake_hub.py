"""A Hugging Face Hub on loopback, with injectable faults."""

import hashlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
from huggingface_hub import close_session, constants, hf_api
from safetensors.numpy import save

REVISION = "0123456789abcdef" * 2 + "01234567"
MODEL_NAME = "org/model"
SHARD_NAMES = [f"model-{index:05}-of-00002.safetensors" for index in (1, 2)]


def make_model_files():
    """Return the contents, by path, of a model that is well-formed but cannot be run."""
    files = dict.fromkeys(("config.json", "tokenizer.json", "onnx/config.json"), b'{"key": 1}')
    for seed, name in enumerate(SHARD_NAMES):
        files[name] = save({"weight": np.random.default_rng(seed).random(20_000)})
    return files


class FakeHub(ThreadingHTTPServer):
    """Serves `files` as MODEL_NAME. Like some mirrors, it advertises Xet without serving it."""

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _RequestHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = files
        self.transfers = []  # (path, first byte) of each GET of a file
        # By path ("api" for the listing): the faults of its next GET requests. A fault is an HTTP
        # status, "disconnect" (after half of the body) or "corrupt".
        self.faults = {}
        self.supports_ranges = True
        self.socks_request_count = 0

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        close_session()

    def handle_error(self, *_):
        """Ignore clients that disconnect during a response."""

    def redirect_client(self, monkeypatch, cache_directory):
        """Point this process's `huggingface_hub` at this server, with an empty cache."""
        template = self.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", self.url)
        monkeypatch.setattr(hf_api.api, "endpoint", self.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache_directory))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        for name in "all_proxy", "http_proxy", "https_proxy", "no_proxy":
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        close_session()


class _RequestHandler(BaseHTTPRequestHandler):
    def handle(self):
        """Accept an optional SOCKS5 handshake first, so that the server is also its own proxy."""
        if self.connection.recv(1, socket.MSG_PEEK) == b"\x05":
            self.rfile.read(self.rfile.read(2)[1])  # the authentication methods
            self.wfile.write(b"\x05\x00")
            self.rfile.read(10)  # CONNECT, with an IPv4 address and a port
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            self.server.socks_request_count += 1
        super().handle()

    def do_GET(self):
        path = urlsplit(self.path).path
        api_path = f"/api/models/{MODEL_NAME}"
        file_name = path.removeprefix(f"/{MODEL_NAME}/resolve/{REVISION}/")
        if path in (api_path, f"{api_path}/revision/{REVISION}"):
            siblings = [{"rfilename": name} for name in self.server.files]
            listing = {"id": MODEL_NAME, "sha": REVISION, "siblings": siblings}
            self._send_response(200, json.dumps(listing).encode(), {}, self._pop_fault("api"))
        elif file_name in self.server.files:
            self._send_file(file_name)
        else:
            self._send_response(404, b"", {"X-Error-Code": "RepoNotFound"})

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass

    def _pop_fault(self, name):
        faults = self.server.faults.get(name)
        return faults.pop(0) if faults and self.command == "GET" else None

    def _send_file(self, name):
        content = self.server.files[name]
        headers = {"X-Repo-Commit": REVISION, "ETag": hashlib.sha1(content).hexdigest()}
        if name.endswith(".safetensors"):
            headers["X-Linked-ETag"] = headers["X-Xet-Hash"] = hashlib.sha256(content).hexdigest()
            headers["X-Xet-Refresh-Route"] = f"{self.server.url}/xet-read-token"
        offset = 0
        if self.server.supports_ranges and "Range" in self.headers:
            offset = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            headers["Content-Range"] = f"bytes {offset}-{len(content) - 1}/{len(content)}"
        if self.command == "GET":
            self.server.transfers.append((name, offset))
        status = 206 if offset else 200
        self._send_response(status, content[offset:], headers, self._pop_fault(name))

    def _send_response(self, status, body, headers, fault=None):
        if isinstance(fault, int):
            status, body = fault, b""
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if fault == "disconnect":
            body = body[: len(body) // 2]
        elif fault == "corrupt":
            body = body[:-8] + bytes(8)
        if self.command == "GET":
            self.wfile.write(body)
