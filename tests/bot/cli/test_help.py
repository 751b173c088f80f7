import re
import shlex

import pytest
import typer
from typer.testing import CliRunner

from bot.cli.main import app
from bot.cli.reference import render_reference
from bot.strings.help import EXAMPLES

COMMAND_PATHS = re.findall(r"^## soundalike ?(.*)", render_reference(), re.MULTILINE)


def get_help(path):
    result = CliRunner().invoke(app, [*path.split(), "--help"], prog_name="soundalike")
    assert result.exit_code == 0
    return " ".join(result.output.split())


@pytest.mark.parametrize("path", COMMAND_PATHS)
def test_help_has_no_python_types_or_truncation_and_defines_its_terms(path):
    text = get_help(path)
    assert not re.search(r"<\w.*>|\{\w+\}|[a-z,]\.\.\.", text)
    prose = text.partition("Examples:")[0]
    assert bool(re.search(r"\bcasts?\b", prose)) == ("cast One set of" in prose)
    assert bool(re.search(r"\bbase\b", prose)) == ("base A pretrained" in prose)
    assert "Examples: soundalike" in text or " " in path


def test_train_help_shows_arguments_and_defaults():
    text = get_help("train")
    assert text.startswith("Usage: soundalike train [OPTIONS] [EXPORT...]")
    assert "Default: auto" in text and "--date-order dmy|mdy|ymd" in text


def test_examples_parse():
    assert set(EXAMPLES) <= set(COMMAND_PATHS)
    root = typer.main.get_command(app)
    for example in (example for examples in EXAMPLES.values() for example in examples):
        command, arguments = root, shlex.split(example.partition(" < ")[0])
        while hasattr(command, "commands") and arguments:
            index = next(i for i, word in enumerate(arguments) if word in command.commands)
            command.make_context("", arguments[: index + 1])
            command, arguments = command.commands[arguments[index]], arguments[index + 1 :]
        command.make_context("", arguments)  # raises on an unknown flag or a missing argument
