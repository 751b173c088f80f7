"""Download faults, injected by a hub on loopback."""

import errno
import os
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from lm.errors import DownloadError, UserError
from lm.model import base_models, download, hub
from lm.worker.encoder_cache import ENCODER_FILES, EncoderCache
from tests.support.fake_hub import MODEL_NAME, REVISION, SHARD_NAMES, FakeHub, make_model_files

FIRST_SHARD, SECOND_SHARD = SHARD_NAMES
SHARD_SIZE = len(make_model_files()[FIRST_SHARD])
ATTEMPT_COUNT = 3


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    monkeypatch.setattr(hub, "RETRY_DELAYS_SECONDS", [0] * (ATTEMPT_COUNT - 1))
    with FakeHub(make_model_files()) as server:
        server.redirect_client(monkeypatch, tmp_path / "hub")
        yield server


@pytest.fixture
def models_directory(tmp_path):
    return tmp_path / "models"


def store_base(models_directory, name=MODEL_NAME, on_progress=lambda *_: None):
    base_models.fetch_metadata(name, base_models.CONFIG_PATTERNS, models_directory)
    base = base_models.resolve_revision(name, models_directory)
    return base_models.ensure_stored(base, models_directory, on_progress)


def assert_stored_intact(directory):
    expected_files = make_model_files() | {"revision": REVISION.encode()}
    del expected_files["onnx/config.json"]
    assert {file.name: file.read_bytes() for file in directory.iterdir()} == expected_files
    assert list(directory.parent.iterdir()) == [directory]


def list_shard_transfers(server):
    return [transfer for transfer in server.transfers if transfer[0] in SHARD_NAMES]


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def test_base_downloads_without_xet_despite_huge_timeouts(server, models_directory, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 1_500_000_000)
    progress = []
    directory = store_base(models_directory, on_progress=lambda *counts: progress.append(counts))
    assert_stored_intact(directory)
    total_bytes = 2 * SHARD_SIZE + 20
    assert progress == sorted(progress)
    assert (progress[0], progress[-1]) == ((0, total_bytes), (total_bytes, total_bytes))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert store_base(models_directory) == directory


def test_base_downloads_through_socks_proxy(server, models_directory, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", server.url.replace("http", "socks5"))
    assert_stored_intact(store_base(models_directory))
    assert server.socks_request_count >= len(server.transfers)


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_transient_faults_are_retried(server, models_directory, supports_ranges):
    server.supports_ranges = supports_ranges
    server.faults = {
        "api": [503, "disconnect"],
        FIRST_SHARD: [429, "disconnect", 502],
        SECOND_SHARD: ["corrupt"],
    }
    assert_stored_intact(store_base(models_directory))


def test_only_disconnects_without_progress_exhaust_retries(server, models_directory):
    server.faults = {FIRST_SHARD: ["disconnect"] * 10}
    assert_stored_intact(store_base(models_directory))
    shutil.rmtree(models_directory)
    server.supports_ranges = False
    server.faults = {FIRST_SHARD: ["disconnect"] * 10}
    with pytest.raises(DownloadError, match=r"download failed \(RemoteProtocolError"):
        store_base(models_directory)


def test_outage_publishes_nothing_and_next_call_resumes(server, models_directory):
    server.faults = {SECOND_SHARD: ["disconnect", *[503] * ATTEMPT_COUNT]}
    with pytest.raises(DownloadError, match="HTTP 503"):
        store_base(models_directory)
    (draft,) = (models_directory / ".bases").iterdir()
    assert draft.suffix == ".draft"
    write_files(draft, {"killed.incomplete": b"partial"})
    server.transfers.clear()
    assert_stored_intact(store_base(models_directory))
    assert server.transfers == [(SECOND_SHARD, SHARD_SIZE // 2)]


def test_abandoned_partial_files_are_deleted(models_directory):
    directory = store_base(models_directory)
    leftovers = {"old.draft/a.partial": b"", "recent.draft/a.partial": b""}
    write_files(directory.parent, leftovers | {f"{directory.name}/.cache/a.incomplete": b""})
    modified_at = time.time() - 2 * download.MAX_DRAFT_AGE_SECONDS
    for name in "old.draft/a.partial", "old.draft", "recent.draft":
        os.utime(directory.parent / name, (modified_at, modified_at))
    store_base(models_directory)
    shutil.rmtree(directory.parent / "recent.draft")
    assert_stored_intact(directory)


@pytest.mark.parametrize(
    ("damage", "expected_shards"),
    [
        (lambda directory: os.truncate(directory / FIRST_SHARD, 1000), [FIRST_SHARD]),
        (lambda directory: (directory / SECOND_SHARD).unlink(), [SECOND_SHARD]),
        (lambda directory: os.truncate(directory / "config.json", 3), []),
        (lambda directory: [file.unlink() for file in directory.glob("*.*")], SHARD_NAMES),
    ],
    ids=["truncated weights", "missing shard", "truncated config", "empty"],
)
def test_damaged_base_is_repaired(server, models_directory, damage, expected_shards):
    directory = store_base(models_directory)
    (directory / "head.int8.safetensors").write_bytes(b"derived from the damaged weights")
    damage(directory)
    server.transfers.clear()
    assert_stored_intact(store_base(models_directory))
    assert list_shard_transfers(server) == [(name, 0) for name in expected_shards]


@pytest.mark.parametrize("is_truncated", [False, True])
def test_hub_cache_is_used_only_if_valid(server, tmp_path, models_directory, is_truncated):
    repository = tmp_path / "hub" / "models--org--model"
    write_files(repository, {"refs/main": REVISION.encode()})
    write_files(repository / "snapshots" / REVISION, server.files)
    if is_truncated:
        os.truncate(repository / "snapshots" / REVISION / FIRST_SHARD, 1000)
    else:
        server.faults = {"api": [403]}
    assert_stored_intact(store_base(models_directory))
    assert bool(server.transfers) == is_truncated


def test_concurrent_calls_download_once(server, models_directory):
    with ThreadPoolExecutor(3) as executor:
        (directory,) = set(executor.map(store_base, [models_directory] * 3))
    assert_stored_intact(directory)
    assert list_shard_transfers(server) == [(FIRST_SHARD, 0), (SECOND_SHARD, 0)]


def test_errors_name_their_cause(server, models_directory, monkeypatch):
    def assert_fails(expected_cause, name=MODEL_NAME):
        with pytest.raises(UserError, match=expected_cause) as error_info:
            store_base(models_directory, name)
        assert ("no connection" in str(error_info.value)) == ("no connection" in expected_cause)
        assert all(path.suffix == ".draft" for path in models_directory.glob(".bases/*"))

    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert_fails("no such model", name="org/other")
    assert_fails("neither a folder", name="not a name")
    server.faults = {FIRST_SHARD: ["corrupt"] * 2}
    assert_fails(f"{FIRST_SHARD} arrived damaged")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        assert_fails("cannot be stored.*No space left")
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
        assert_fails("free disk space")
    server.files[SECOND_SHARD] = b"<html>"
    assert_fails(f"cannot be read .{SECOND_SHARD}")
    del server.files["tokenizer.json"]
    assert_fails("it has no tokenizer.json")
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        server.url = f"http://127.0.0.1:{unused_socket.getsockname()[1]}"
        server.redirect_client(monkeypatch, models_directory / "hub")
        assert_fails("no connection to Hugging Face .ConnectError")
    server.redirect_client(monkeypatch, models_directory / "hub")
    monkeypatch.setenv("ALL_PROXY", server.url.replace("http", "gopher"))
    assert_fails("Unknown scheme for proxy")
    monkeypatch.delenv("ALL_PROXY")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert_fails("no connection.*HF_HUB_OFFLINE")


def test_local_base_is_repaired_only_from_unchanged_source(server, tmp_path, models_directory):
    source = tmp_path / "source"
    write_files(source, server.files)
    base = base_models.resolve_revision(str(source), models_directory)
    shard = base_models.ensure_stored(base, models_directory) / FIRST_SHARD
    os.truncate(shard, 1000)
    base_models.ensure_stored(base, models_directory)
    assert shard.read_bytes() == server.files[FIRST_SHARD]
    os.truncate(shard, 1000)
    shutil.rmtree(source)
    with pytest.raises(UserError, match="its files have changed"):
        base_models.ensure_stored(base, models_directory)
    assert shard.exists()


def test_encoder_download_reports_cause_and_repairs_damage(server, models_directory):
    weights = server.files[FIRST_SHARD]
    server.files = dict.fromkeys(ENCODER_FILES, b"{}") | {"model.safetensors": weights}
    server.faults = {"model.safetensors": [403]}
    cache = EncoderCache(models_directory, executor=None, idle_event=None)
    with pytest.raises(UserError, match=f"{MODEL_NAME}.*HTTP 403"):
        cache.fetch_encoder(MODEL_NAME)
    cache.fetch_encoder(MODEL_NAME)
    (file,) = models_directory.glob(".encoders/*/model.safetensors")
    os.truncate(file, 1000)
    cache.fetch_encoder(MODEL_NAME)
    assert file.read_bytes() == weights
