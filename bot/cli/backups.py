"""The `backup` and `restore` commands."""

import sys
from pathlib import Path
from typing import Annotated
lazy import asyncio

import typer

from bot.cli.context import YesOption, require_confirmation
from bot.strings import cli as texts
from lm.errors import UserError
lazy from bot.config import Settings
lazy from bot.lifecycle.backup import write_backup
lazy from bot.lifecycle.restore import restore_backup
lazy from bot.memory.indexing import get_index_encoder
lazy from bot.services import Services
lazy from bot.store.casts import list_casts
lazy from bot.strings.doctor import FETCHING_ENCODER, KEYWORD_SEARCH_ONLY

commands = typer.Typer()


@commands.command("backup")
def run_backup(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="The zip to write.")],
    yes: YesOption = False,
) -> None:
    """Write the database and the versions to one file. The bot may be running."""
    settings: Settings = context.obj.settings
    if file.is_file():
        require_confirmation(texts.FILE_EXISTS.format(file), yes)
    contents = asyncio.run(write_backup(settings, file))
    print(
        texts.format_backup_result(
            file, texts.format_backup_contents(contents.cast_count, contents.version_count)
        )
    )
    for version_directory in contents.damaged_versions:
        print(texts.CORRUPT_VERSION_SKIPPED.format(version_directory), file=sys.stderr)
    _warn_if_worker_is_remote(settings)


@commands.command("restore")
def run_restore(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="What `backup` wrote, or a zipped data folder.")],
    yes: YesOption = False,
) -> None:
    """Replace the database and the versions with those of a backup."""
    settings: Settings = context.obj.settings
    warning = texts.RESTORE_WARNING.format(settings.data_dir)
    contents = asyncio.run(
        restore_backup(settings, file, lambda: require_confirmation(warning, yes))
    )
    print(
        texts.RESTORED.format(
            texts.format_backup_contents(contents.cast_count, contents.version_count),
            settings.data_dir,
        )
    )
    if contents.repeated_erasure_count:
        print(texts.ERASURES_REPEATED.format(contents.repeated_erasure_count))
    if contents.ended_consent_count:
        print(texts.CONSENTS_ENDED.format(contents.ended_consent_count))
    for cast in contents.casts_to_retrain:
        print(texts.RETRAIN_REQUIRED.format(cast), texts.RETRAIN_HINT)
    _warn_if_worker_is_remote(settings)
    context.obj.run_with_services(_fetch_encoders)


async def _fetch_encoders(services: Services) -> None:
    """Fetch the encoders of the restored vectors. A failure does not undo the restore."""
    for cast in await list_casts(services.db):
        encoder = await get_index_encoder(services.settings, services.db, cast)
        if encoder:
            print(FETCHING_ENCODER.format(encoder), file=sys.stderr)
            try:
                await services.worker.fetch_encoder(encoder)
            except UserError as error:
                print(error, KEYWORD_SEARCH_ONLY, file=sys.stderr)


def _warn_if_worker_is_remote(settings: Settings) -> None:
    url = settings.worker.url
    if url:
        print(texts.REMOTE_VERSIONS_NOTICE.format(f"{url.host}:{url.port}"), file=sys.stderr)
