"""Half-open connections. The training process is a stub that waits for a line on stdin."""

import asyncio
import shutil
import sys
import time
from asyncio.subprocess import PIPE
from contextlib import aclosing

import pytest
from aiohttp.test_utils import TestServer

from lm.errors import UserError
from lm.schema import TrainRequest
from lm.worker import client, protocol, server
from lm.worker.client import WorkerClient, WorkerConnectionError
from tests.support.cli_runner import wait_until
from tests.support.factories import make_history
from tests.support.tcp_proxy import TcpProxy

SHORT_HEARTBEAT_SECONDS = 1.5
STUB_SCRIPT = (
    """print('{"progress": {"stage": "Waiting"}}', flush=True); print(input(), flush=True)"""
)


class ProxiedWorker:
    def __init__(self, relay, worker):
        self.relay = relay
        self.worker = worker
        self.child = None

    async def start_child(self, *_, **__):
        command = sys.executable, "-c", STUB_SCRIPT
        self.child = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
        return self.child

    async def start_training(self):
        started = asyncio.Event()
        deadline = time.monotonic() + 600
        training = asyncio.create_task(
            self.worker.train_version(
                "one", make_history(5), TrainRequest(), deadline, lambda _: started.set()
            )
        )
        await asyncio.wait_for(started.wait(), 60)
        return training

    def finish_training(self):
        self.child.stdin.write(b'{"error": "the end"}\n')


@pytest.fixture
async def remote(tmp_path, monkeypatch):
    async with TestServer(server.WorkerServer(tmp_path, "x").create_app()) as test_server:
        with TcpProxy(test_server.port) as relay:
            async with aclosing(WorkerClient(relay.url, "x")) as worker:
                remote = ProxiedWorker(relay, worker)
                monkeypatch.setattr(server, "start_child", remote.start_child)
                yield remote


async def test_missed_heartbeat_aborts_training_on_both_sides(remote, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(client, "HEARTBEAT_SECONDS", SHORT_HEARTBEAT_SECONDS)
        patch.setattr(protocol, "HEARTBEAT_SECONDS", SHORT_HEARTBEAT_SECONDS)
        training = await remote.start_training()
    remote.relay.blackholes_new_connections = True
    remote.relay.blackhole_open_connections()
    with pytest.raises(WorkerConnectionError, match="in time"):
        await asyncio.wait_for(training, 60)
    assert await asyncio.wait_for(remote.child.wait(), 60) != 0

    remote.relay.blackholes_new_connections = False
    next_training = await remote.start_training()
    remote.finish_training()
    with pytest.raises(UserError, match="the end"):
        await next_training


async def test_new_training_waits_for_cancelled_training_to_stop(remote, monkeypatch):
    stopping, stop_child = asyncio.Event(), server.stop_child

    async def stop_process_with_delay(child):
        stopping.set()
        await asyncio.sleep(0.5)
        await stop_child(child)

    monkeypatch.setattr(server, "stop_child", stop_process_with_delay)
    (await remote.start_training()).cancel()
    await stopping.wait()
    next_training = await remote.start_training()
    remote.finish_training()
    with pytest.raises(UserError, match="the end"):
        await next_training


async def test_training_continues_while_heartbeats_are_answered(remote, monkeypatch):
    monkeypatch.setattr(protocol, "HEARTBEAT_SECONDS", SHORT_HEARTBEAT_SECONDS)
    training = await remote.start_training()
    await asyncio.sleep(2 * SHORT_HEARTBEAT_SECONDS)
    remote.finish_training()
    with pytest.raises(UserError, match="the end"):
        await training


async def test_lost_response_times_out(remote, monkeypatch):
    monkeypatch.setattr(client, "HEARTBEAT_SECONDS", SHORT_HEARTBEAT_SECONDS)
    training = await remote.start_training()
    remote.relay.blackhole_open_connections()
    remote.finish_training()
    with pytest.raises(WorkerConnectionError, match="in time"):
        await asyncio.wait_for(training, 60)


async def test_version_saved_after_erasure_is_deleted(remote, tmp_path, trained_version_directory):
    training = await remote.start_training()
    await remote.worker.erase_people("one", [1, 3])
    saved = shutil.copytree(trained_version_directory, tmp_path / "one" / "0001")
    remote.finish_training()
    await asyncio.to_thread(wait_until, training.done)
    assert str(training.exception()) == "the end" and not saved.exists()


async def test_wrong_secret_is_not_reported_as_invalid_version(remote):
    async with aclosing(WorkerClient(remote.relay.url, "wrong")) as unauthorized_client:
        with pytest.raises(WorkerConnectionError, match="refused the secret"):
            await unauthorized_client.get_active_if_valid("one")
