import json
import re
from pathlib import Path

import pytest

from tests.support.base_models import save_base_model
from tests.support.factories import make_history, to_whatsapp_export


def test_demo_trains_once_and_starts_chat(program):
    first = program.run("demo", "--minutes", "0.1", input="/as Gus\nhello\n")
    assert first.stdout.startswith("Gus: ") and "model-written" in first.stderr
    assert "replies will be poor" in first.stderr and "demo --minutes 3" in first.stderr
    assert program.run("demo", input="/as milo\nhello\n").stdout.startswith("milo: ")
    assert [path.name for path in program.data_dir.glob("models/*/0*")] == ["0001"]


def test_eval_scores_in_domain_text_better_than_out_of_domain(trained_program):
    (trained_program.working_directory / "more.txt").write_bytes(
        to_whatsapp_export(make_history(60, seed=1))
    )
    (trained_program.working_directory / "other.jsonl").write_text(
        '{"sender": "Zoë", "text": "Совсем другие слова", "time": null}', encoding="utf-8"
    )
    held_out, in_domain, out_of_domain = (
        json.loads(trained_program.run("eval", *file, "--json").stdout)
        for file in ([], ["more.txt"], ["other.jsonl"])
    )
    assert in_domain["messages"] == 60
    assert in_domain["bits_per_byte"] == pytest.approx(held_out["bits_per_byte"], rel=0.25)
    assert in_domain["bits_per_byte"] < 1.2 and out_of_domain["bits_per_byte"] > 4


def test_train_single_persona_from_local_base(program):
    save_base_model(program.working_directory / "base")
    (program.working_directory / "chat.txt").write_bytes(to_whatsapp_export(make_history()))
    result = program.run("train", "chat.txt", "--from", "base", "--only", "ada", "--json")
    report = json.loads(result.stdout)
    assert report["personas"] == ["Ada Loud"] and report["start"].endswith("base")
    assert {sample["person"] for sample in report["samples"]} <= {"Ada Loud"}
    assert Path(report["loss_curve"]).read_bytes().startswith(b"\x89PNG")
    assert result.stderr.count("as asked") == 1


def test_classic_recipe_is_supported_by_all_commands(trained_program):
    (trained_program.working_directory / "more.txt").write_bytes(
        to_whatsapp_export(make_history(8, seed=1))
    )
    report = trained_program.run("train", "--recipe", "word-gpt", "--minutes", "0.1").stdout
    assert "from scratch as a word-gpt" in report and "stopped far too early" in report
    assert "case and spacing free" in trained_program.run("eval", "more.txt").stdout
    assert trained_program.run("chat", "--as", "bo", input="tea?\n").stdout.startswith("bo: ")
    assert re.search(r"\* 0002 .* word-gpt", trained_program.run("versions").stdout)
    assert "cannot be updated" in trained_program.run("train", "--update", check=False).stderr


def test_report_describes_each_persona(trained_program):
    report = trained_program.run("eval").stdout
    assert report.startswith("Version 0001 has learnt") and "bits per byte" in report
    assert re.search(r"• bo: \d+ messages, which is \w+\. Their voice is unmistakable", report)
    assert "Cy" not in report


def test_reply_reports_corrupt_version(trained_program):
    next(trained_program.data_dir.glob("models/*/0001/model.safetensors")).write_bytes(b"cut")
    result = trained_program.run("reply", input='{"context": []}', check=False)
    assert "Version 0001 is missing or damaged" in result.stderr


def test_train_replaces_corrupt_version(trained_program):
    next(trained_program.data_dir.glob("models/*/0001/manifest.json")).write_bytes(b"cut")
    assert trained_program.run("train", "--minutes", "0.01").stdout.startswith("Version 0002")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train"], "An export is missing"),
        (["chat"], "Nothing is trained yet"),
        (["train", "short.txt"], "takes 30 of their messages"),
        (["train", "--minutes", "nan"], "above 0"),
        (["train", "--update", "--from", "scratch"], "not both"),
        (["train", "short.txt", "--recipe", "lstm"], "choose from gpt, word-gpt"),
        (["train", "--recipe", "seq2seq", "--update"], "always starts from scratch"),
        (["train", "short.txt", "--only", "Zed"], "Nobody is called Zed"),
        (["--config", "absent.yaml", "eval"], "Cannot read the config"),
        (["worker"], "worker.secret"),
    ],
)
def test_invalid_arguments_print_error_cause(program, arguments, cause):
    (program.working_directory / "short.txt").write_bytes(to_whatsapp_export(make_history(20)))
    result = program.run(*arguments, check=False)
    assert cause in result.stderr and not result.stdout
