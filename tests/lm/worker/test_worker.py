import asyncio
import sys
import threading
import time
from contextlib import aclosing, asynccontextmanager, nullcontext

import aiohttp
import psutil
import pytest
from aiohttp.test_utils import TestServer

from lm.errors import UserError
from lm.schema import Message, ReplyRequest, SamplingParams, TrainRequest
from lm.worker import client, local_worker, protocol, watchdog
from lm.worker.client import WorkerClient, WorkerError
from lm.worker.local_worker import LocalWorker
from lm.worker.model_cache import ModelCache
from lm.worker.server import WorkerServer
from tests.support.cli_runner import has_exited, wait_until
from tests.support.factories import make_history


@pytest.fixture
async def worker(tmp_path):
    async with aclosing(LocalWorker(tmp_path)) as worker:
        yield worker


@asynccontextmanager
async def connect_to_server(models_directory, secret="x"):
    async with (
        TestServer(WorkerServer(models_directory, "x").create_app()) as server,
        aclosing(WorkerClient(str(server.make_url("")), secret)) as worker,
    ):
        yield worker


def find_child_processes(module):
    running = psutil.Process().children(recursive=True)
    return [child for child in running if not has_exited(child) and module in child.cmdline()]


async def test_request_without_secret_is_rejected(worker):
    async with aiohttp.ClientSession() as session:
        response = await session.get(f"{await worker.get_url()}/casts/one/active")
    assert response.status == 401
    assert await worker.get_active_version("one") is None


async def test_missing_torch_error_suggests_remote_worker(worker, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(WorkerError, match=r"set worker\.url"):
        await worker.get_active_version("one")


async def test_concurrent_training_is_rejected_and_disconnect_cancels_training(worker, tmp_path):
    started = asyncio.Event()
    arguments = (
        "one",
        make_history(4000),
        TrainRequest("scratch"),
        time.monotonic() + 600,
        lambda _: started.set(),
    )
    training = asyncio.create_task(worker.train_version(*arguments))
    await asyncio.wait_for(started.wait(), 60)
    with pytest.raises(UserError, match="already running"):
        await worker.train_version(*arguments)
    (process,) = find_child_processes("lm.training")
    training.cancel()
    await asyncio.to_thread(wait_until, lambda: has_exited(process))
    assert not list(tmp_path.glob("one/*"))


async def test_hung_worker_is_restarted(worker, monkeypatch):
    await worker.get_url()
    find_child_processes("lm.worker")[-1].suspend()
    with monkeypatch.context() as patch, pytest.raises(WorkerError, match="in time"):
        patch.setattr(client, "RESPONSE_TIMEOUT_SECONDS", 0.2)
        await worker.get_active_version("one")
    assert await worker.get_active_version("one") is None


async def test_idle_hung_worker_is_restarted_at_same_url(worker, monkeypatch):
    address = await worker.get_url()
    hung = find_child_processes("lm.worker")[-1]
    hung.suspend()
    with monkeypatch.context() as patch:
        patch.setattr(local_worker, "HEALTH_CHECK_INTERVAL_SECONDS", 0.02)
        patch.setattr(local_worker, "RESPONSE_TIMEOUT_SECONDS", 0.1)
        assert await worker.supervise_process()
    assert has_exited(hung) and await worker.get_url() == address


@pytest.mark.parametrize(
    ("uses_cpu", "step_timeout", "should_succeed"),
    [(True, 60, True), (False, 60, False), (True, 0.1, False)],
)
async def test_watchdog_distinguishes_slow_load_from_hang(
    tmp_path, monkeypatch, uses_cpu, step_timeout, should_succeed
):
    monkeypatch.setattr(protocol, "HANG_CHECK_INTERVAL_SECONDS", 0.02)
    monkeypatch.setattr(watchdog, "STALL_TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(watchdog, "MIN_CPU_SECONDS", 0.001)
    monkeypatch.setattr(watchdog, "STEP_TIMEOUT_SECONDS", step_timeout)
    (tmp_path / "one" / "0001").mkdir(parents=True)
    (tmp_path / "one" / "active").write_text("0001", encoding="utf-8")
    finished = threading.Event()

    def load_model(*_):
        while not finished.wait(0 if uses_cpu else None):
            pass

    monkeypatch.setattr(ModelCache, "_load_model", load_model)
    async with connect_to_server(tmp_path) as worker:
        loading = asyncio.create_task(worker.load_active_version("one"))
        await asyncio.wait([loading], timeout=0.5 if should_succeed else 60)
        finished.set()
        with nullcontext() if should_succeed else pytest.raises(WorkerError, match="in time"):
            await loading


async def test_slow_operation_does_not_time_out(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "HEARTBEAT_SECONDS", 1.5)
    monkeypatch.setattr(client, "RESPONSE_TIMEOUT_SECONDS", 2)
    monkeypatch.setattr(ModelCache, "load_version", lambda *_: asyncio.sleep(3))
    async with connect_to_server(tmp_path) as worker:
        assert await worker.load_active_version("one") is None


async def test_unexpected_exception_is_reported_as_http_500(tmp_path, monkeypatch):
    monkeypatch.setattr(ModelCache, "load_version", None)
    async with connect_to_server(tmp_path) as worker:
        with pytest.raises(WorkerError, match="500"):
            await worker.load_active_version("one")


async def test_operation_with_wrong_secret_is_rejected(tmp_path):
    async with connect_to_server(tmp_path, secret="wrong") as worker:
        with pytest.raises(WorkerError, match="refused the secret"):
            await worker.load_active_version("one")


async def test_prefill_route_receives_multi_chunk_request(tmp_path, monkeypatch):
    received = asyncio.Queue()
    monkeypatch.setattr(
        ModelCache, "prefill", lambda _cache, _store, request: received.put(request)
    )
    request = ReplyRequest([Message(1, "tea " * client.UPLOAD_CHUNK_BYTES)], [1], SamplingParams())
    async with connect_to_server(tmp_path) as worker:
        await worker.prefill("one", request)
    assert received.get_nowait().context == request.context
