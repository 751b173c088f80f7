"""The `demo`, `train` and `eval` commands."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
lazy from rich.console import Console
lazy from rich.progress import BarColumn, TextColumn
lazy from rich.progress import Progress as ProgressBar

from bot.cli.context import CliContext
from bot.cli.history import (
    AllChatsOption,
    ChatsOption,
    DateOrderOption,
    FormatOption,
    MeOption,
    SameCastOption,
    import_paths,
)
from bot.cli.output import escape_control_characters
from lm.errors import CodedError, MessageKey, UserError
from lm.schema import (
    AUTO,
    CLASSIC_RECIPES,
    GPT_RECIPE,
    LOSS_CURVE_FILE,
    ModelVersion,
    ScoreResult,
    TrainingProgress,
    TrainRequest,
)
lazy from bot.cli.terminal_chat import TerminalChat
lazy from bot.config import resolve_base_path
lazy from bot.conversation.responder import Responder
lazy from bot.importer.pipeline import import_into_cast
lazy from bot.importer.readers import read_messages
lazy from bot.lifecycle.promotion import activate_and_prune
lazy from bot.lifecycle.training import train_cast
lazy from bot.names import find_person
lazy from bot.services import Services
lazy from bot.store.casts import DEMO_CAST_NAME, Cast, find_cast, list_casts
lazy from bot.store.history import read_history
lazy from bot.store.people import list_people
lazy from bot.strings import report as texts
lazy from bot.strings.training import PREPARING, format_progress

commands = typer.Typer()

SAMPLE_CHAT = Path(__file__).parents[1] / "sample" / "chat.txt"
DEMO_MINUTES = 3


def _validate_minutes(minutes: float | None) -> float | None:
    if minutes is not None and not 0 < minutes < math.inf:
        raise UserError(texts.INVALID_MINUTES)
    return minutes


MinutesOption = Annotated[
    float | None,
    typer.Option(
        metavar="N",
        callback=_validate_minutes,
        help=f"The time limit, downloads aside. Default: {DEMO_MINUTES} for `demo`, and for "
        "`train` the config's training.minutes.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


@commands.command("demo")
def run_demo(context: typer.Context, minutes: MinutesOption = None) -> None:
    """Train on a model-written sample chat, and talk to it."""

    cli_context: CliContext = context.obj

    async def train_and_chat(services: Services) -> None:
        cast, _ = await import_into_cast(services.db, DEMO_CAST_NAME, [SAMPLE_CHAT])
        version = await services.worker.get_active_if_valid(cast.key)
        if minutes or not version:
            print(texts.DEMO_STARTED, file=sys.stderr)
            deadline = cli_context.started_at + 60 * (minutes or DEMO_MINUTES)
            version = await _train_and_activate(services, cast, deadline)
        print(texts.format_verdict(version.report), file=sys.stderr)
        if version.report.is_fallback:
            print(texts.DEMO_RETRAIN_HINT.format(minutes=DEMO_MINUTES), file=sys.stderr)
        await TerminalChat(await Responder.load(services, cast), None, None).run()

    cli_context.run_with_services(train_and_chat)


@commands.command("train")
def run_train(
    context: typer.Context,
    paths: Annotated[
        list[Path] | None, typer.Argument(metavar="EXPORT", help="Exported chats to import first.")
    ] = None,
    minutes: MinutesOption = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="auto|scratch|HUB_ID|DIR",
            help="Start from random weights, or from a base on Hugging Face or in a folder. "
            "Default: auto, the largest base that this computer can answer with.",
        ),
    ] = None,
    recipe: Annotated[
        str,
        typer.Option(metavar="NAME", help=f"A classic design: {', '.join(CLASSIC_RECIPES)}."),
    ] = GPT_RECIPE,
    update: Annotated[
        bool, typer.Option("--update", help="Go on from the active version, with new history.")
    ] = False,
    only: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Imitate this person alone. Default: everyone."),
    ] = None,
    as_json: JsonOption = False,
    chats: ChatsOption = None,
    all_chats: AllChatsOption = False,
    same_cast: SameCastOption = False,
    date_order: DateOrderOption = None,
    format: FormatOption = None,
    me: MeOption = None,
) -> None:
    """Train a new version on the history, and activate it."""

    if update and start not in (None, AUTO):
        raise UserError(texts.UPDATE_CONFLICTS_WITH_FROM)
    # The constructor validates the options, so that invalid ones fail before the import.
    TrainRequest(start or AUTO, update=update, recipe=recipe)
    cli_context: CliContext = context.obj
    seconds = 60 * (minutes or cli_context.settings.training.minutes)

    async def import_and_train(services: Services) -> None:
        if paths:
            cast, summary = await import_paths(
                services.db,
                cli_context,
                paths,
                chats=chats,
                all_chats=all_chats,
                same_cast=same_cast or update,
                date_order=date_order,
                format=format,
                me=me,
            )
            print(summary.format_text(), file=sys.stderr)
        elif await list_casts(services.db):
            cast = await find_cast(services.db, cli_context.cast)
        else:
            raise CodedError("no_history")
        people = await list_people(services.db, cast)
        only_person = None if only is None else find_person(people, only, people)
        if only_person and only_person.excluded:
            raise UserError(texts.EXCLUDED.format(name=only_person.name))
        base = resolve_base_path(Path(), start or AUTO)
        version = await _train_and_activate(
            services,
            cast,
            cli_context.started_at + seconds,
            start=base,
            update=update,
            only_person_id=only_person.id if only_person else None,
            recipe=recipe,
        )
        _print_report(await Responder.load(services, cast), as_json)
        last_line = texts.format_verdict(version.report) if as_json else texts.CHAT_HINT
        print(last_line, file=sys.stderr)

    cli_context.run_with_services(import_and_train)


@commands.command("eval")
def run_eval(
    context: typer.Context,
    file: Annotated[
        Path | None, typer.Argument(help="A chat that continues the history, to measure on.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Report how well the model predicts unseen messages."""

    cli_context: CliContext = context.obj

    async def print_evaluation(responder: Responder) -> None:
        if file is None:
            _print_report(responder, as_json)
            if not as_json:
                report = responder.version.report
                score = ScoreResult(report.bits_per_byte, report.held_out_messages)
                print(texts.format_evaluation(responder.version, score, texts.HELD_OUT))
            return
        services = responder.services
        cast = responder.cast
        messages = responder.roster.build_context_from_export(read_messages(file))
        preceding_history = await read_history(
            services.db, cast, limit=services.settings.recent.messages
        )
        score = await services.worker.score_messages(cast.key, preceding_history.messages, messages)
        name = responder.version.name
        if as_json:
            print(json.dumps({"version": name, **asdict(score)}))
        else:
            print(texts.format_evaluation(responder.version, score, str(file)))

    cli_context.run_with_responder(print_evaluation)


async def _train_and_activate(
    services: Services,
    cast: Cast,
    deadline: float,
    *,
    start: str = AUTO,
    update: bool = False,
    only_person_id: int | None = None,
    recipe: str = GPT_RECIPE,
) -> ModelVersion:
    with _open_progress_bar() as on_progress:
        version = await train_cast(
            services,
            cast,
            deadline,
            on_progress,
            start=start,
            update=update,
            only=only_person_id,
            recipe=recipe,
        )
    await activate_and_prune(services, cast, version.name)
    return version


@contextmanager
def _open_progress_bar() -> Iterator[Callable[[TrainingProgress], None]]:
    """Yield a callback that shows training progress on standard error.

    A terminal gets a progress bar. Any other stream gets one line for each 10% of a stage.
    """
    console = (
        Console(file=sys.__stderr__)
        if sys.stderr.isatty()
        else Console(stderr=True, force_terminal=False)
    )
    bar = ProgressBar(
        BarColumn(bar_width=20),
        TextColumn("{task.description}"),
        console=console,
        transient=True,
        auto_refresh=False,
        disable=not console.is_terminal,
    )
    task_id = bar.add_task(PREPARING, total=1)
    last_milestone = None
    last_note = None

    def show_progress(current: TrainingProgress) -> None:
        nonlocal last_milestone, last_note
        if current.note and current.note != last_note:
            last_note = current.note
            console.out(escape_control_characters(str(current.note)), highlight=False)
        line = format_progress(current)
        bar.update(task_id, completed=current.done, description=line, refresh=True)
        milestone = (current.stage, int(10 * current.done))
        if bar.disable and milestone != last_milestone:
            last_milestone = milestone
            print(line, file=sys.stderr)

    with bar:
        yield show_progress


def _print_report(responder: Responder, as_json: bool) -> None:
    version = responder.version
    personas = responder.roster.personas
    loss_curve_path = str(Path(version.path, LOSS_CURVE_FILE))
    if not as_json:
        curve_location = texts.format_loss_curve_location(
            loss_curve_path, is_remote=bool(responder.services.settings.worker.url)
        )
        print(f"{texts.format_report(version, personas)}\n\n{curve_location}")
        return
    names = {persona.id: persona.name for persona in personas}
    report = asdict(version.report)
    for key in "voices", "samples":
        rows = (row for row in report[key] if row["person"] in names)
        report[key] = [row | {"person": names[row["person"]]} for row in rows]
    if isinstance(report["reason"], dict):
        report["reason"] = str(MessageKey.from_json(report["reason"]))
    metadata = {"version": version.name, "path": version.path, "personas": list(names.values())}
    print(json.dumps(metadata | report | {"loss_curve": loss_curve_path}, ensure_ascii=False))
