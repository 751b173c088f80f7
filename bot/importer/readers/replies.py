"""Resolves each reply in an exported chat to the earlier message that it answers."""

from array import array
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import islice

from bot.importer.readers.chat import ExportedChat, QuotedText
from bot.names import normalize_name

KEY_LENGTH = 24  # Shorter than the excerpt of any exporter that truncates quotes.
MAX_CANDIDATES = 100  # Per key. Only the most recent messages are compared with a quote.


def find_reply_targets(chat: ExportedChat) -> dict[int, int]:
    """Map the index of each reply in `chat` to the index of the message that it answers.

    A reply is omitted if its target is not an earlier text message of `chat`.
    """
    ids = {}
    quotes = {}
    for index, reference in chat.reply_references.items():
        if isinstance(reference, QuotedText):
            quotes[index] = reference
        else:
            ids[index] = reference
    targets = dict(_resolve_ids(chat.id_hashes, ids))
    if quotes:
        targets.update(_resolve_quotes(chat, quotes))
    return targets


def _resolve_ids(id_hashes: array[int], references: dict[int, int]) -> Iterator[tuple[int, int]]:
    referenced_hashes = set(references.values())
    index_by_hash: dict[int, int] = {}
    for index in range(max(references, default=-1) + 1):
        if references.get(index) in index_by_hash:
            yield index, index_by_hash[references[index]]
        if index < len(id_hashes) and id_hashes[index] in referenced_hashes:
            index_by_hash[id_hashes[index]] = index


def _resolve_quotes(chat: ExportedChat, quotes: dict[int, QuotedText]) -> Iterator[tuple[int, int]]:
    quoted_keys = {_compute_key(quote.text) for quote in quotes.values()}
    speaker_by_name = {
        normalize_name(sender.label): speaker for speaker, sender in enumerate(chat.senders)
    }
    candidates: defaultdict[str, deque[int]] = defaultdict(lambda: deque(maxlen=MAX_CANDIDATES))
    for index, text in enumerate(islice(chat.texts, max(quotes) + 1)):
        if index in quotes:
            quote = quotes[index]
            # A quote can name its author by a nickname or an id that no sender has.
            speaker = speaker_by_name.get(normalize_name(quote.sender))
            for candidate in reversed(candidates[_compute_key(quote.text)]):
                has_same_author = speaker in (None, chat.speakers[candidate])
                if has_same_author and _is_excerpt(quote.text, chat.texts[candidate]):
                    yield index, candidate
                    break
        key = _compute_key(text)
        if key in quoted_keys:
            candidates[key].append(index)


def _compute_key(text: str) -> str:
    first_line = text.lstrip().partition("\n")[0]
    return " ".join(first_line.split())[:KEY_LENGTH]


def _is_excerpt(excerpt: str, text: str) -> bool:
    """Return whether `excerpt` is a prefix of `text`, ignoring spacing and a final ellipsis."""
    prefix = " ".join(excerpt.split()).rstrip(".… ")
    return " ".join(text.split()).startswith(prefix)
