import shutil
from types import SimpleNamespace

import psutil
import pytest
import torch

from lm.engine.decoder import Decoder
from lm.model.versions import VersionStore
from lm.reply.reply_generator import ReplyGenerator
from lm.schema import ReplyRequest, SamplingParams
from lm.worker.model_cache import ModelCache


@pytest.mark.parametrize("failing_method", [(Decoder, "decode"), (ReplyGenerator, "__init__")])
async def test_gpu_out_of_memory_falls_back_to_cpu(
    trained_version_directory, monkeypatch, failing_method
):
    loads = []
    original_load = ReplyGenerator.load
    original_method = getattr(*failing_method)

    def record_load(directory, executor, on_cpu, untuned):
        loads.append(on_cpu)
        return original_load(directory, executor, on_cpu)

    def fail_on_gpu(*arguments, **options):
        if not loads[-1]:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return original_method(*arguments, **options)

    monkeypatch.setattr(ReplyGenerator, "load", record_load)
    monkeypatch.setattr(*failing_method, fail_on_gpu)
    cache = ModelCache()
    store = VersionStore(trained_version_directory.parent)
    for _ in range(2):
        assert (await cache.reply(store, ReplyRequest([], [1], SamplingParams())))[0].text
    assert loads == [False, True]


async def test_low_memory_evicts_least_recently_used_model(
    trained_version_directory, tmp_path, monkeypatch
):
    cache = ModelCache()
    loads = []

    def get_virtual_memory():
        return SimpleNamespace(available=1e12 if len(cache._models) < 2 else 0)

    a, b, c = (
        VersionStore(shutil.copytree(trained_version_directory.parent, tmp_path / name))
        for name in "abc"
    )
    monkeypatch.setattr(cache, "_load_model", lambda key: loads.append(key.directory.parent.name))
    monkeypatch.setattr(psutil, "virtual_memory", get_virtual_memory)
    for store in a, b, a, c, a, b:
        await cache.load_version(store)
    assert loads == ["a", "b", "c", "b"]


async def test_prefill_only_loads_a_model_without_prefix_cache(
    trained_version_directory, monkeypatch
):
    cache = ModelCache()
    loads = []
    monkeypatch.setattr(cache, "_load_model", loads.append)
    await cache.prefill(
        VersionStore(trained_version_directory.parent), ReplyRequest([], [1], SamplingParams())
    )
    assert [key.directory for key in loads] == [trained_version_directory]


async def test_older_version_stays_loaded_until_activation_or_deletion(
    trained_version_directory, tmp_path, monkeypatch
):
    for name in "0001", "0002", "0003":
        shutil.copytree(trained_version_directory, tmp_path / name)
    store = VersionStore(tmp_path)
    cache = ModelCache()
    loads = []
    monkeypatch.setattr(cache, "_load_model", lambda key: loads.append(key.directory.name))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=1e12))

    def get_loaded_names():
        return {key.directory.name for key in cache._models}

    store.activate("0002")
    for name in None, "0001", None, "0001":
        await cache.load_version(store, name)
    assert loads == ["0002", "0001"]
    store.activate("0003")
    await cache.load_version(store, "0001")
    assert get_loaded_names() == {"0001"}
    store.delete("0001")
    await cache.load_version(store)
    assert get_loaded_names() == {"0003"}
