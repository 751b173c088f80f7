"""The `init` and `doctor` commands."""

import io
import os
import sys
from pathlib import Path
lazy import asyncio

import typer
lazy from pydantic import SecretStr
lazy from ruamel.yaml import YAML
lazy from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from bot.cli.context import CliContext
from bot.strings import cli as texts
lazy from bot.cli.doctor import CheckStatus, run_checks
lazy from bot.config import DEFAULT_CONFIG_FILE, TOKEN_VARIABLE, TelegramSettings
lazy from bot.services import Services
lazy from bot.telegram.delivery.http_request import fetch_bot_user

commands = typer.Typer()


@commands.command("init")
def init_config(context: typer.Context) -> None:
    """Ask for the bot's token, check it, and write the config.

    Without a terminal it takes the token from SOUNDALIKE_TOKEN or standard input.
    """
    cli_context: CliContext = context.obj
    config_file = cli_context.config or DEFAULT_CONFIG_FILE
    telegram = cli_context.settings.telegram if config_file.exists() else TelegramSettings()
    telegram = telegram.model_copy(update={"token": SecretStr(_read_token())})
    bot_user = asyncio.run(fetch_bot_user(telegram))
    save_token(config_file, telegram.require_token())
    print(texts.TOKEN_SAVED.format(bot_user.username, config_file))


@commands.command("doctor")
def run_doctor(context: typer.Context) -> None:
    """Check the set-up, and say how to mend what is wrong."""

    async def print_results(services: Services) -> None:
        has_failure = False
        async for result in run_checks(services):
            print(f"{result.status:<5} {result.subject}: {result.message}", flush=True)
            has_failure |= result.status == CheckStatus.FAIL
        if has_failure:
            raise typer.Exit(1)

    context.obj.run_with_services(print_results)


def _read_token() -> str:
    if not sys.stdin.isatty():
        return os.environ.get(TOKEN_VARIABLE) or sys.stdin.readline()
    print(texts.TOKEN_INSTRUCTIONS, file=sys.stderr)
    token: str = typer.prompt(texts.TOKEN_PROMPT, hide_input=True, err=True)
    return token


def save_token(config_file: Path, token: str) -> None:
    """Write `token` to `config_file` with mode 0600, preserving other keys and comments."""
    original_text = (
        config_file.read_text(encoding="utf-8-sig") if config_file.exists() else texts.CONFIG_HEADER
    )
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.allow_duplicate_keys = True
    yaml.width = 10_000
    config = yaml.load(original_text)
    if config is None:  # ruamel.yaml drops the comments of a document that has no keys.
        config = yaml.load(f"{original_text.rstrip()}\ntelegram:\n".lstrip())
    config["telegram"] = config.get("telegram") or {}
    config["telegram"]["token"] = DoubleQuotedScalarString(token)
    output = io.StringIO()
    yaml.dump(config, output)
    config_file.parent.mkdir(parents=True, exist_ok=True)
    config_file.touch(mode=0o600)
    config_file.chmod(0o600)
    config_file.write_text(output.getvalue(), encoding="utf-8")
