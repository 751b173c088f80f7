"""Selects chats from exports. Importing several chats of one export must be requested."""

from collections.abc import Sequence

from bot.importer.readers.chat import ExportedChat
from bot.names import normalize_name
from lm.errors import CodedError

MAX_LISTED_CHATS = 8


def select_chats(
    exports: list[list[ExportedChat]], selectors: Sequence[str] = (), select_all: bool = False
) -> list[ExportedChat]:
    """Return the chats of `exports` that match `selectors` (titles or 1-based numbers).

    Without selectors, return all chats. An export with several chats then raises CodedError unless
    `select_all` is true.
    """
    all_chats = [chat for chats in exports for chat in chats]
    multi_chat_exports = [chats for chats in exports if len(chats) > 1]
    if not selectors:
        if multi_chat_exports and not select_all:
            chats = multi_chat_exports[0]
            raise CodedError(
                "export_has_many_chats", count=len(chats), chats=_format_chat_list(chats)
            )
        return all_chats
    if len(multi_chat_exports) > 1:
        raise CodedError("exports_have_many_chats")
    candidates = multi_chat_exports[0] if multi_chat_exports else [chats[0] for chats in exports]
    selected = {_find_chat(candidates, selector) for selector in selectors}
    return [chat for chat in all_chats if chat in selected or chat not in candidates]


def _find_chat(chats: list[ExportedChat], selector: str) -> ExportedChat:
    chats_by_number = {str(number): chat for number, chat in enumerate(chats, 1)}
    if selector in chats_by_number:
        return chats_by_number[selector]
    matches = [chat for chat in chats if normalize_name(chat.title) == normalize_name(selector)]
    if len(matches) == 1:
        return matches[0]
    code = "chat_name_shared" if matches else "chat_name_unknown"
    raise CodedError(code, name=selector, chats=_format_chat_list(chats))


def _format_chat_list(chats: list[ExportedChat]) -> str:
    entries = [
        f"{number}. {chat.title[:40]}" for number, chat in enumerate(chats[:MAX_LISTED_CHATS], 1)
    ]
    if len(chats) > MAX_LISTED_CHATS:
        entries.append("...")
    return ", ".join(entries)
