"""Control characters in users' text never reach the terminal."""

import json
import re

from bot.cli.output import escape_control_characters

PAYLOAD = "hi \x1b]0;title\x07 \x1b[2J \x9b31m \rover\x08"
RAW_CONTROL_PATTERN = re.compile(r"[\x07\x08\x1b\x9b]")


def test_escaped_json_decodes_to_original_text():
    line = escape_control_characters(json.dumps(f"{PAYLOAD}\x7f", ensure_ascii=False))
    assert line.isprintable() and json.loads(line) == f"{PAYLOAD}\x7f"
    assert escape_control_characters("a\tb\r\nc\rd\n") == "a\tb\r\nc\\u000dd\n"


def test_report_and_error_escape_control_characters(trained_program):
    (file,) = trained_program.data_dir.glob("models/*/0001/manifest.json")
    manifest = json.loads(file.read_bytes())
    for sample in manifest["report"]["samples"]:
        sample |= {key: PAYLOAD for key, value in sample.items() if isinstance(value, str)}
    file.write_text(json.dumps(manifest), encoding="utf-8")
    report = trained_program.run("eval").stdout
    error = trained_program.run("terms", "remove", PAYLOAD, check=False).stderr
    for output in report, error:
        assert "\\u001b[2J" in output and not RAW_CONTROL_PATTERN.search(output)
