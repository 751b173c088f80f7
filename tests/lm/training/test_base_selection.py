"""The choice of a base and its device, on simulated machines and with tiny random bases."""

import shutil
import time
from types import SimpleNamespace

import pytest
import torch

from lm.errors import CodedError
from lm.model import capacity, device, weights
from lm.model.config import GPTConfig
from lm.model.export import export_version
from lm.model.quantization import int8, torch_ops
from lm.model.versions import VersionStore
from lm.schema import AUTO, TrainRequest
from lm.training import base_selection, initialization, job, loop
from lm.training.budget import TrainingBudget
from tests.lm.training.test_job import build_initial_state, offline_hub  # noqa: F401
from tests.support.base_models import save_base_model
from tests.support.factories import make_history

GIB = 2**30
SMOLLM_1_7B = GPTConfig(49152, 2048, 24, 32, 32, 8192, 8192, model_type="llama")
QWEN_4B = GPTConfig(151936, 2560, 36, 32, 8, 9728, 8192, head_dim=128)


@pytest.fixture
def versions(tmp_path):
    return VersionStore(tmp_path / "cast")


@pytest.fixture(scope="module")
def bases(tmp_path_factory):
    """The directories of a small and a large base."""
    root = tmp_path_factory.mktemp("bases")
    return [str(save_base_model(root / f"{n}-layers", num_hidden_layers=n)) for n in (1, 6)]


@pytest.fixture
def base_beats_scratch(monkeypatch):
    monkeypatch.setattr(initialization, "is_worse_than_scratch", lambda *_: False)


@pytest.fixture
def simulate_machine(monkeypatch, tmp_path):
    def simulate(ram=8, available=4, swap=0, system="linux", gpu="cpu", gpu_memory=0, **speeds):
        """Memory is in GiB. The default speeds are those of two slow cores."""
        memory = SimpleNamespace(total=ram * GIB, available=available * GIB)
        process = SimpleNamespace(memory_info=lambda: SimpleNamespace(rss=0.3 * GIB))
        psutil = SimpleNamespace(
            virtual_memory=lambda: memory,
            swap_memory=lambda: SimpleNamespace(free=swap * GIB),
            Process=lambda: process,
        )
        monkeypatch.setattr(capacity, "psutil", psutil)
        monkeypatch.setattr(capacity, "sys", SimpleNamespace(platform=system))
        monkeypatch.setattr(capacity, "CGROUP_LIMIT_FILE", tmp_path / "memory.max")
        monkeypatch.setattr(capacity, "get_best_device", lambda: torch.device(gpu))
        monkeypatch.setattr(base_selection, "get_verified_device", lambda: torch.device(gpu))
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda *_: (gpu_memory * GIB,) * 2)
        monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: gpu_memory * GIB)
        monkeypatch.setattr(base_selection, "measure_base_flops", lambda _: 80e9)
        monkeypatch.setattr(base_selection, "measure_bandwidth", lambda _: 10e9)
        decode_flops = speeds.get("decode_flops", 100e9)
        monkeypatch.setattr(base_selection, "measure_int8_flops", lambda _: decode_flops)

    return simulate


def train_without_time(versions, **request):
    budget = TrainingBudget(time.time() - 60, lambda _: None)
    name = job.train(make_history(), TrainRequest(**request), versions=versions, budget=budget)
    versions.activate(name)
    return versions.describe(name)


@pytest.mark.parametrize(
    "machine",
    [
        {},
        {"available": 2.5, "swap": 2},
        {"available": 2.5, "system": "win32"},
        {"available": 1.5, "system": "darwin", "gpu": "mps", "gpu_memory": 5.33},
        {"gpu": "cuda", "gpu_memory": 6},
    ],
)
def test_slow_8_gb_laptop_gets_1_7b_on_its_cpu(simulate_machine, machine):
    simulate_machine(**machine)
    base_selection.check_resources(SMOLLM_1_7B, reply_seconds=10)
    assert base_selection.select_tuning_device(SMOLLM_1_7B) == device.CPU
    with pytest.raises(CodedError, match="GB of free memory"):
        base_selection.check_resources(QWEN_4B, reply_seconds=10)
    with pytest.raises(CodedError, match="within 9 seconds"):
        base_selection.check_resources(SMOLLM_1_7B, reply_seconds=9)


@pytest.mark.parametrize(
    ("machine", "tuning_device", "serving_device"),
    [
        ({"gpu": "cuda", "gpu_memory": 4}, "cpu", "cpu"),
        ({"gpu": "cuda", "gpu_memory": 6}, "cpu", "cuda"),
        ({"gpu": "cuda", "gpu_memory": 8}, "cuda", "cuda"),
        ({"gpu": "mps", "gpu_memory": 5.33, "system": "darwin"}, "cpu", "cpu"),
        ({"gpu": "mps", "gpu_memory": 10.67, "system": "darwin", "ram": 16}, "mps", "mps"),
    ],
)
def test_gpu_is_used_if_base_fits(simulate_machine, machine, tuning_device, serving_device):
    simulate_machine(**machine)
    assert base_selection.select_tuning_device(SMOLLM_1_7B).type == tuning_device
    assert capacity.select_serving_device(SMOLLM_1_7B).type == serving_device


def test_memory_check_counts_kv_cache_and_cgroup_limit(simulate_machine, tmp_path):
    simulate_machine(available=3.3)  # enough for tuning alone
    with pytest.raises(CodedError, match=r"needs 4\.3 GB"):
        base_selection.check_memory(SMOLLM_1_7B)
    simulate_machine(available=7)
    (tmp_path / "memory.max").write_text("4000000000\n", encoding="utf-8")
    with pytest.raises(CodedError, match=r"needs 4\.3 GB"):
        base_selection.check_memory(SMOLLM_1_7B)


def test_slow_decode_kernel_increases_latency_estimate(simulate_machine):
    simulate_machine(decode_flops=25e9)
    with pytest.raises(CodedError, match="too slow"):
        base_selection.check_resources(SMOLLM_1_7B, reply_seconds=10)


def test_portable_kernel_is_timed_without_fbgemm(monkeypatch):
    row_counts = []
    monkeypatch.setattr(torch_ops, "has_fbgemm", lambda: False)
    monkeypatch.setattr(
        torch_ops, "run_portable_int8_linear", lambda x, *_: row_counts.append(len(x))
    )
    monkeypatch.setattr(base_selection, "measure_int8_flops", int8.measure_int8_flops.__wrapped__)
    base_selection.estimate_reply_seconds(SMOLLM_1_7B, device.CPU)
    assert set(row_counts) == {8}


@pytest.mark.parametrize(("wall_seconds", "cpu_seconds"), [(0.3, 0.03), (0.03, 0.06)])
def test_cpu_timing_excludes_preemption(monkeypatch, wall_seconds, cpu_seconds):
    calls = []
    clocks = SimpleNamespace(
        perf_counter=lambda: wall_seconds * len(calls),
        process_time=lambda: cpu_seconds * len(calls),
    )
    monkeypatch.setattr(device, "time", clocks)
    assert device.measure_cpu_seconds(lambda: calls.append(None)) == pytest.approx(0.03)


def test_graph_cache_is_cleared_periodically_on_mps_only(monkeypatch):
    calls = []
    monkeypatch.setattr(torch.mps, "empty_cache", lambda: calls.append(None))
    for name in ["mps", "cpu"] * 2 * device.MPS_CLEAR_INTERVAL:
        device.limit_graph_cache(torch.device(name))
    assert len(calls) == 2


def test_base_that_loses_to_scratch_is_not_a_fallback(versions, bases):
    state = build_initial_state(versions, bases=bases[:1])
    assert "from scratch should learn this chat better" in str(state.reason)
    assert not state.is_fallback


@pytest.mark.usefixtures("base_beats_scratch")
def test_auto_selects_largest_suitable_base(tmp_path, versions, bases, monkeypatch):
    small, large = bases
    other_language = str(save_base_model(tmp_path / "other", num_hidden_layers=12, words=["чай"]))
    state = build_initial_state(versions, bases=[small, large, other_language])
    assert state.origin == large and "does not know this chat's language" in str(state.reason)
    state = build_initial_state(versions, bases=[small], reply_seconds=1e-9)
    assert "too slow" in str(state.reason) and state.is_fallback

    config = weights.read_config(tmp_path / small)
    usable_bytes = capacity.estimate_required_bytes(config, device.CPU)
    monkeypatch.setattr(base_selection, "get_usable_bytes", lambda _: usable_bytes)
    state = build_initial_state(versions, bases=[small, large])
    assert state.origin == small and f"Not {large}: it needs" in str(state.reason)


@pytest.mark.usefixtures("base_beats_scratch")
def test_auto_falls_back_when_base_fails_to_load(tmp_path, versions, bases):
    broken = shutil.copytree(bases[1], tmp_path / "broken")
    (broken / "model.safetensors").unlink()
    assert build_initial_state(versions, bases=[bases[0], str(broken)]).origin == bases[0]


def test_first_training_offline_is_marked_as_fallback(versions):
    version = train_without_time(versions)
    assert (version.report.start, version.report.is_fallback) == ("scratch", True)
    assert version.retraining_start == AUTO


def test_largest_base_is_saved_after_zero_steps_without_fallback(
    tmp_path, versions, bases, monkeypatch
):
    def run_with_zero_time_budget(recipe, _seconds, *arguments, **options):
        return loop.run_training_loop(recipe, 0, *arguments, **options)

    monkeypatch.setattr(job, "run_training_loop", run_with_zero_time_budget)
    small, large = bases[0], str(shutil.copytree(bases[1], tmp_path / "large"))
    version = train_without_time(versions, bases=[small, large])
    report = version.report
    assert (report.start, report.steps, report.messages) == (large, 0, 0)
    assert report.seconds_wanted and version.retraining_start == large

    monkeypatch.setattr(initialization, "is_worse_than_scratch", lambda *_: False)
    shutil.rmtree(large)
    for names in [], ["offline/base"], [small, "offline/base"], [small, large]:
        state = build_initial_state(versions, bases=names)
        assert state.origin == large and "as the active version did" in str(state.reason)
    assert build_initial_state(versions, bases=[small]).origin == small  # as configured
    assert build_initial_state(versions, start="scratch").origin == "scratch"

    shutil.rmtree(tmp_path / ".bases")
    with pytest.raises(CodedError, match="the base of the active version: it"):
        build_initial_state(versions, bases=[small, large])


def test_exported_version_is_not_reused_as_base(tmp_path, versions, bases):
    first = train_without_time(versions, start=bases[0])
    export_version(versions.directory / first.name, tmp_path / "exported")
    assert train_without_time(versions, start=str(tmp_path / "exported")).retraining_start == AUTO
    assert build_initial_state(versions).origin == "scratch"
