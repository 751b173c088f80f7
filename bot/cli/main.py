"""Entry point and global options of the `soundalike` command."""

import sys
from pathlib import Path
from typing import Annotated
lazy from importlib.metadata import version

import typer

from bot.cli import backups, casts, chat, history, people, serve, setup, terms, training, versions
from bot.cli.context import CliContext
from bot.cli.help import PROGRAM_NAME, install_help
from bot.cli.output import install_escaping_streams
from bot.strings import error_catalog
from lm.errors import UserError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # Pretty tracebacks would print local variables.
)
app.add_typer(training.commands)
app.add_typer(chat.commands)
app.add_typer(setup.commands)
app.add_typer(serve.commands)
app.add_typer(history.commands)
app.add_typer(people.commands)
app.add_typer(versions.commands)
app.add_typer(casts.commands)
app.add_typer(terms.commands)
app.add_typer(backups.commands)
install_help(app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"soundalike {version('soundalike')}")
        raise typer.Exit


@app.callback()
def set_global_options(
    context: typer.Context,
    config: Annotated[
        Path | None,
        typer.Option(
            envvar="SOUNDALIKE_CONFIG",
            metavar="FILE",
            help="The settings. Default: config.yaml, if it exists.",
        ),
    ] = None,
    data_dir: Annotated[
        Path | None,
        typer.Option(
            envvar="SOUNDALIKE_DATA_DIR",
            metavar="DIR",
            help="Where history and models are kept. Default: the config's data_dir, or else the "
            "system's folder for application data.",
        ),
    ] = None,
    cast: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which cast to use. Default: the only one.")
    ] = None,
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the release.")
    ] = False,
) -> None:
    """Learns how the people in an exported chat write, and answers as them."""
    context.obj = CliContext(config, data_dir, cast)


def main() -> None:
    error_catalog.register_templates()
    install_escaping_streams()
    try:
        try:
            app(prog_name=PROGRAM_NAME)
        except* (UserError, OSError) as errors:  # TaskGroup raises an ExceptionGroup.
            raise errors.exceptions[0] from None
    except UserError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename or 'soundalike'}: {error.strerror or error}.")
