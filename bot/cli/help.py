"""Renders `--help`. Typer's own shows Python types, and truncates the summaries of commands."""

import inspect
import re
from dataclasses import dataclass
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from bot.strings.help import EXAMPLES, TERM_DEFINITIONS

PROGRAM_NAME = "soundalike"
TYPE_PLACEHOLDER_PATTERN = re.compile(r"<(.*)>$")

type Row = tuple[str, str]  # (name, description)


@dataclass(frozen=True)
class CommandHelp:
    description: str
    sections: dict[str, list[Row]]  # by heading; none is empty
    examples: list[str]


def describe_command(context: Any) -> CommandHelp:
    """Return the help of `context.command`, for the terminal and for the reference in docs/."""
    command = context.command
    arguments, options = [], []
    for parameter in command.get_params(context):
        record = parameter.get_help_record(context)
        if record is None:
            continue
        name, description = record
        if isinstance(parameter, TyperArgument):
            description = description.removesuffix("[required]").strip()
            if description:
                arguments.append((_get_argument_name(parameter), description))
        else:
            options.append((_replace_type_placeholder(name), description))
    subcommands = command.commands.items() if isinstance(command, TyperGroup) else ()
    summaries = [
        (name, " ".join((subcommand.help or "").partition("\n\n")[0].split()))
        for name, subcommand in subcommands
    ]
    sections = {"Arguments": arguments, "Options": options, "Commands": summaries}
    path = " ".join(context.command_path.split()[1:])
    return CommandHelp(
        description=inspect.cleandoc(command.help or ""),
        sections={heading: rows for heading, rows in sections.items() if rows},
        examples=[f"{PROGRAM_NAME} {example}" for example in EXAMPLES.get(path, [])],
    )


def _get_argument_name(argument: TyperArgument) -> str:
    name = argument.display_name_raw.upper()
    return name if argument.nargs == 1 else f"{name.removesuffix('S')}..."


def _replace_type_placeholder(option_name: str) -> str:
    """Replace a trailing `<a|b>` with `a|b`, and a Python type with the option's own name."""
    match = TYPE_PLACEHOLDER_PATTERN.search(option_name)
    if not match:
        return option_name
    flag = option_name[: match.start()].strip()
    return f"{flag} {match[1] if '|' in match[1] else flag.lstrip('-').upper()}"


def _find_term_definitions(command_help: CommandHelp) -> list[Row]:
    descriptions = [text for rows in command_help.sections.values() for _, text in rows]
    words = set(re.findall(r"[a-z]+", " ".join([command_help.description, *descriptions])))
    return [row for row in TERM_DEFINITIONS.items() if words & {row[0], f"{row[0]}s"}]


class _HelpMixin:
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        pieces = ["[OPTIONS]"]
        for parameter in ctx.command.params:
            if isinstance(parameter, TyperArgument):
                name = _get_argument_name(parameter)
                pieces.append(name if parameter.required else f"[{name}]")
        if isinstance(ctx.command, TyperGroup):
            pieces.append("[COMMAND]" if ctx.command.invoke_without_command else "COMMAND")
        return pieces

    def format_help(self, ctx: Any, formatter: Any) -> None:
        command_help = describe_command(ctx)
        ctx.command.format_usage(ctx, formatter)
        ctx.command.format_help_text(ctx, formatter)
        sections = command_help.sections | {"Terms": _find_term_definitions(command_help)}
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)
        if command_help.examples:
            with formatter.section("Examples"):
                formatter.write_text("\n".join(["\b", *command_help.examples]))


class _HelpCommand(_HelpMixin, TyperCommand):
    pass


class _HelpGroup(_HelpMixin, TyperGroup):
    pass


def install_help(app: typer.Typer) -> None:
    """Make `app`, and every command and group under it, render its help with this module."""
    app.info.cls = _HelpGroup
    for command in app.registered_commands:
        command.cls = _HelpCommand
    for group in app.registered_groups:
        assert group.typer_instance
        install_help(group.typer_instance)
