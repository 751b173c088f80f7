"""End-to-end training from each kind of initial state."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from peft import PeftModel
from transformers import AutoModelForCausalLM

from lm.errors import UserError
from lm.model import lora
from lm.model.checkpoint import Checkpoint
from lm.model.export import export_version
from lm.model.versions import VersionStore
from lm.schema import History, Message, TrainRequest
from lm.training import data_selection, evaluation, initialization
from lm.training.budget import TrainingBudget
from lm.training.dataset import prepare_dataset
from lm.training.holdout import flatten_conversations
from lm.training.job import train
from tests.support.base_models import save_base_model
from tests.support.factories import NAMES, make_history

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def offline_hub(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture
def versions(tmp_path):
    return VersionStore(tmp_path / "cast")


def make_budget():
    return TrainingBudget(time.time() + 600, lambda _: None)


def train_and_activate(history, versions, **request):
    versions.activate(
        train(history, TrainRequest(**request), versions=versions, budget=make_budget())
    )
    return versions.describe(versions.get_active_name())


def build_initial_state(versions, **request):
    dataset = prepare_dataset(
        make_history(), only_person=None, private_terms=[], versions=versions, flops=1e15
    )
    return initialization.create_initial_state(
        TrainRequest(**request), dataset, versions=versions, budget=make_budget()
    )


@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3"])
def test_base_is_tuned_then_updated_with_new_people(tmp_path, versions, family):
    old = make_history()
    first = train_and_activate(old, versions, start=str(save_base_model(tmp_path / "base", family)))
    (_, untuned), *_, (_, tuned) = first.report.curve
    assert tuned < untuned and not first.report.left_out_messages

    newer = [
        message._replace(person=message.person + 3)
        for message in make_history(200, seed=1).messages
    ]
    names = NAMES | {4: "Dee", 5: "eli", 6: "Fay"}
    second = train_and_activate(History(names, old.messages + newer), versions, update=True)
    assert (second.parent, second.report.start) == (first.name, first.report.start)
    assert any(sample.other for sample in second.report.samples)
    assert second.personas.keys() == {1, 2, 4, 5} and second.report.comparison.other == first.name
    transcript = Checkpoint.load(versions.directory / second.name, CPU).transcript
    assert transcript.decode(transcript.get_prefix(4)) == "Dee:"
    with pytest.raises(UserError, match="has learnt all of this history"):
        train_and_activate(History(names, old.messages + newer), versions, update=True)


def test_scratch_model_is_updated_with_new_people_and_words(trained_version_directory, versions):
    shutil.copytree(trained_version_directory.parent, versions.directory)
    times = (message.time for message in make_history(400, seed=1).messages)
    newer = [Message(9, f"quiz {number % 7} jazz", sent_at) for number, sent_at in enumerate(times)]
    version = train_and_activate(History({9: "Zed"}, newer), versions, update=True)
    assert list(version.personas) == [9]
    assert version.report.comparison.ours < version.report.comparison.theirs / 2


def test_update_requires_active_version(versions):
    with pytest.raises(UserError, match="no version to update"):
        train_and_activate(make_history(), versions, update=True)


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_peft_and_export_match_logits_after_base_source_is_deleted(tmp_path, versions, family):
    base = save_base_model(tmp_path / "base", family)
    hf_model = AutoModelForCausalLM.from_pretrained(base)
    directory = (
        versions.directory / train_and_activate(make_history(100), versions, start=str(base)).name
    )
    shutil.rmtree(base)
    model_under_test, tokens = Checkpoint.load(directory, CPU).model, torch.arange(50)[None]
    logits = model_under_test.compute_logits(model_under_test(tokens))
    assert not logits.allclose(hf_model(tokens).logits, atol=0.01)
    export_version(directory, tmp_path / "merged")
    with pytest.raises(UserError, match="is not an empty folder"):
        export_version(directory, tmp_path / "merged")
    merged = AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    for model in PeftModel.from_pretrained(hf_model, directory), merged:
        torch.testing.assert_close(model(tokens).logits, logits, atol=1e-3, rtol=1e-3)


def test_shared_base_is_deleted_with_its_last_version(tmp_path, versions):
    base, other = str(save_base_model(tmp_path / "base")), VersionStore(tmp_path / "other")
    directories = [
        store.directory / train_and_activate(make_history(100), store, start=base).name
        for store in (versions, other)
    ]
    checkpoints = [Checkpoint.load(directory, CPU) for directory in directories]
    first, second = (lora.get_lora_layers(checkpoint.model) for checkpoint in checkpoints)
    assert all(
        first[name].base is second[name].base and first[name] is not second[name] for name in first
    )
    versions.delete("0001")
    assert len(list((tmp_path / ".bases").iterdir())) == 1
    other.delete_versions_with_other_people(set())
    assert not list((tmp_path / ".bases").iterdir())


def test_sampling_error_does_not_fail_training(tmp_path, versions, monkeypatch):
    monkeypatch.setattr("lm.engine.decoder.Decoder.decode", None)
    base = str(save_base_model(tmp_path / "base"))
    assert (
        evaluation.SAMPLE_COUNT
        and not train_and_activate(make_history(100), versions, start=base).report.samples
    )


def test_split_is_stable_after_new_terms_and_swapped_dates(tmp_path, versions):
    history = History(
        NAMES, [message for message in make_history(seed=2).messages if message.time.day <= 12]
    )
    train_and_activate(history, versions, start=str(save_base_model(tmp_path / "base")))
    before = prepare_dataset(
        history, only_person=None, private_terms=[], versions=versions, flops=1e15
    )
    swapped = [
        message._replace(time=message.time.replace(month=message.time.day, day=message.time.month))
        for message in history.messages
    ]
    after = prepare_dataset(
        History(history.names, swapped),
        only_person=None,
        private_terms=["tea"],
        versions=versions,
        flops=1e15,
    )
    held_out_before, held_out_after = (
        {key for conversation in dataset.split.held_out for key in conversation.keys}
        for dataset in (before, after)
    )
    assert (
        held_out_before == held_out_after
        and after.active_trained_keys
        and held_out_before.isdisjoint(after.active_trained_keys)
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "gpt2"}, "its architecture is gpt2"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "it uses yarn RoPE"),
        ({"hidden_size": 64}, "does not have the size"),
        ("tokenizer.json", "it has no tokenizer.json"),
        ("model.safetensors", r"it has no model\*\.safetensors"),
    ],
)
def test_invalid_base_is_rejected_with_cause(tmp_path, versions, change, cause):
    config = save_base_model(tmp_path / "base") / "config.json"
    if isinstance(change, str):
        config.with_name(change).unlink()
    else:
        config.write_text(json.dumps(json.loads(config.read_bytes()) | change), encoding="utf-8")
    with pytest.raises(UserError, match=cause):
        build_initial_state(versions, start=str(config.parent))


def test_dataset_is_redacted_before_training(versions):
    history = make_history(names=NAMES | {2: "+44 7700 900123"})
    history.messages[5] = history.messages[5]._replace(text="ann@example.org on Elm Street")
    dataset = prepare_dataset(
        history, only_person=None, private_terms=["elm street"], versions=versions, flops=1e15
    )
    messages = flatten_conversations([*dataset.split.training, *dataset.split.held_out])
    dataset_text = " ".join([*(message.text for message in messages), *dataset.names.values()])
    assert not any(secret in dataset_text for secret in ("example", "Elm", "7700"))


def test_small_budget_selects_newest_text_and_inactive_personas(tmp_path, versions):
    history = make_history(4000, names=NAMES | {4: "Gone"})
    history.messages[:100] = [message._replace(person=4) for message in history.messages[:100]]
    dataset = prepare_dataset(
        history, only_person=None, private_terms=[], versions=versions, flops=1e15
    )
    state = initialization.create_initial_state(
        TrainRequest(str(save_base_model(tmp_path / "base"))),
        dataset,
        versions=versions,
        budget=make_budget(),
    )
    messages = [
        message
        for conversation in data_selection.select_conversations(state, dataset, 20_000)
        for message in conversation.messages
    ]
    assert len(messages) < 1500 and messages[-1] == history.messages[-1]
    assert sum(message.person == 4 for message in messages) >= 30


def test_training_module_runs_standalone_on_json_lines(tmp_path):
    history = make_history(100)
    rows = [
        {"sender": history.names[message.person], "text": message.text}
        for message in history.messages
    ]
    (tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    command = [sys.executable, "-m", "lm.training", "chat.jsonl", "--out=cast", "--from=scratch"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    version = json.loads(output.splitlines()[-1])["version"]
    assert VersionStore(tmp_path / "cast").get_active_name() == version["name"]
    assert version["report"]["bits_per_byte"] < version["report"]["curve"][0][1]


def test_released_base_version_is_updated_with_same_split(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[2] / "released" / "0.2.0-base.zip", tmp_path)
    versions, old = VersionStore(next((tmp_path / "models").iterdir())), make_history()
    parent = versions.describe(versions.get_active_name())
    before = prepare_dataset(old, only_person=None, private_terms=[], versions=versions, flops=1e15)
    assert len(before.active_trained_keys) == parent.report.messages
    assert not any(
        before.active_trained_keys.intersection(conversation.keys)
        for conversation in before.split.held_out
    )

    history = History(NAMES, old.messages + make_history(200, seed=1).messages)
    version = train_and_activate(history, versions, update=True)
    assert version.parent == parent.name and version.report.samples
    first, second = (Checkpoint.load(Path(item.path), CPU).model for item in (parent, version))
    assert not lora.get_lora_layers(second)
    assert not first.blocks[1].down.weight.equal(second.blocks[1].down.weight)
