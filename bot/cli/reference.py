"""`python -m bot.cli.reference`: prints docs/reference.md, the commands and flags in Markdown."""

import sys
from collections.abc import Iterator
from typing import Any

import typer
from typer.core import TyperGroup

from bot.cli.help import PROGRAM_NAME, Row, describe_command
from bot.cli.main import app
from bot.strings.help import TERM_DEFINITIONS

HEADER = """\
# Reference of commands and flags

`make reference` generates this page from the code, and `--help` prints the same text.
[Commands](commands.md) explains how they behave."""


def render_reference() -> str:
    context = typer.Context(typer.main.get_command(app), info_name=PROGRAM_NAME)
    terms = _render_table("Terms", list(TERM_DEFINITIONS.items()))
    return "\n\n".join([HEADER, terms, *_iter_blocks(context)]) + "\n"


def _iter_blocks(context: Any) -> Iterator[str]:
    """Yield the Markdown blocks for `context.command`, and then those for its subcommands."""
    command, path = context.command, context.command_path
    command_help = describe_command(context)
    yield f"## {path}"
    yield f"`{' '.join([path, *command.collect_usage_pieces(context)])}`"
    for paragraph in command_help.description.split("\n\n"):
        is_preformatted = paragraph.startswith("\b")
        yield f"```{paragraph[1:]}\n```" if is_preformatted else paragraph
    for heading, rows in command_help.sections.items():
        listed_rows = [row for row in rows if row[0] != "--help"]
        if listed_rows:
            yield _render_table(heading, listed_rows)
    if command_help.examples:
        yield "\n".join(["```sh", *command_help.examples, "```"])
    if isinstance(command, TyperGroup):
        for name, subcommand in command.commands.items():
            yield from _iter_blocks(typer.Context(subcommand, parent=context, info_name=name))


def _render_table(heading: str, rows: list[Row]) -> str:
    lines = [f"| {heading} | |", "|---|---|"]
    for name, description in rows:
        cells = f"`{name}`", " ".join(description.split())
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines)


if __name__ == "__main__":
    sys.stdout.buffer.write(render_reference().encode())
