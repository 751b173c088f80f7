"""The `reply` command: runs requests concurrently for batching, and prints in input order."""

import asyncio
import json
from dataclasses import replace

from bot.cli.stdin import read_input_lines
from bot.conversation.context_builder import ContextBuilder
from bot.conversation.responder import Responder
from bot.conversation.roster import CastRoster
from bot.importer.readers.json_lines import parse_row
from bot.strings import terminal as texts
from lm.errors import UserError
from lm.schema import Message

MAX_CONCURRENT_REPLIES = 32


async def stream_replies(responder: Responder) -> None:
    """Print one JSON reply for each non-empty line of standard input.

    Raises UserError at the first invalid line, after printing the replies to all earlier lines.
    """
    pending_replies: asyncio.Queue[asyncio.Task[str | UserError] | None] = asyncio.Queue(
        MAX_CONCURRENT_REPLIES
    )

    async def schedule_replies() -> None:
        line_number = 0
        async for line in read_input_lines():
            line_number += 1
            if line.strip():
                await pending_replies.put(
                    tasks.create_task(_generate_reply_line(responder, line, line_number))
                )
        await pending_replies.put(None)

    async with asyncio.TaskGroup() as tasks:
        warm_up_task = tasks.create_task(responder.warm_up())
        tasks.create_task(schedule_replies())
        while True:
            reply_task = await pending_replies.get()
            if reply_task is None:
                break
            result = await reply_task
            if isinstance(result, UserError):
                raise result
            print(result, flush=True)
        warm_up_task.cancel()


async def _generate_reply_line(
    responder: Responder, line: str, line_number: int
) -> str | UserError:
    try:
        rows, name = _parse_request(line)
        responder = await responder.reload()
        context = _parse_context(rows, responder.roster)
        if context:
            responder = replace(responder, fixed_time=context[-1].time)
        persona = None if name is None else responder.roster.find_persona(name)
        replies = await responder.generate_replies(context, persona)
    except UserError as error:
        return UserError(texts.format_line_error(line_number, error))
    # Preserve the request's spelling of the persona name.
    sender_names = {} if persona is None else {persona.id: name}
    messages = [
        {"sender": sender_names.get(reply.persona.id, reply.persona.name), "text": reply.text}
        for reply in replies
    ]
    return json.dumps({"messages": messages}, ensure_ascii=False)


def _parse_context(rows: list[object], roster: CastRoster) -> list[Message]:
    builder = ContextBuilder(roster)
    context = []
    for row in rows:
        quoted_row = None
        match row:
            case {"quote": {"sender": str(), "text": str()} as quote}:
                quoted_row = parse_row(quote)
            case {"quote": quote} if quote is not None:
                raise UserError(texts.EXPECTED_QUOTE_FORMAT)
        context.append(builder.convert_row(parse_row(row), quoted_row))
    return context


def _parse_request(line: str) -> tuple[list[object], str | None]:
    try:
        request = json.loads(line)
    except ValueError, RecursionError:
        raise UserError(texts.INVALID_JSON) from None
    match request:
        case {"context": list(rows)} if isinstance(request.get("as"), str | None):
            return rows, request.get("as")
    raise UserError(texts.EXPECTED_REQUEST_FORMAT)
