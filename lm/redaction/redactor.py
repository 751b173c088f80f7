"""Runs all detectors on a message, and propagates detected passwords across messages."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from lm.redaction.api_keys import find_keys
from lm.redaction.network_addresses import find_emails, find_ip_addresses, find_urls
from lm.redaction.numbers import find_numbers
from lm.redaction.passwords.classifier import is_distinctive
from lm.redaction.passwords.detector import find_answer, find_passwords
from lm.redaction.passwords.heuristics import find_heuristic_passwords
from lm.redaction.spans import REDACTION_MARK, Span, map_to_original, merge_spans, replace_spans
from lm.redaction.street_addresses import find_street_addresses
from lm.redaction.term_matcher import TermMatcher
from lm.redaction.unicode import fold_case, normalize_text

SpanFinder = Callable[[str], Iterable[Span]]

_ANSWER_WINDOW_MESSAGES = 2
_MAX_PASSES = 4
_MAX_HEURISTIC_OCCURRENCES = 30
_MAX_CACHE_ENTRIES = 50_000


class Redactor:
    """Replaces each secret with one REDACTION_MARK and leaves all other text unchanged."""

    def __init__(self, terms: Sequence[str] = ()) -> None:
        self._finders: list[SpanFinder] = [
            find_emails,
            find_urls,
            find_ip_addresses,
            find_street_addresses,
            find_numbers,
            find_keys,
            find_passwords,
            find_heuristic_passwords,
            TermMatcher(terms).find_spans,
        ]

    def redact(self, text: str) -> str:
        return replace_spans(text, _find_spans(normalize_text(text), self._finders))

    def find_secrets(self, text: str) -> list[str]:
        """Return the substrings of `text` that `redact` removes, in order."""
        return [text[start:end] for start, end in _find_spans(normalize_text(text), self._finders)]

    def redact_all(self, texts: Sequence[str]) -> list[str]:
        """Redact `texts`, which must be in chronological order.

        In addition to what `redact` removes, this removes a password sent on its own after a
        message that has a keyword or mentions a login, and every other occurrence of a
        distinctive password.
        """
        normalized_texts = [normalize_text(text) for text in texts]
        spans_by_message: list[list[Span]] = []
        passwords: set[str] = set()
        heuristic_passwords: set[str] = set()
        for index, text in enumerate(normalized_texts):
            previous_messages = normalized_texts[max(index - _ANSWER_WINDOW_MESSAGES, 0) : index]
            answer_span = find_answer(text, previous_messages)
            answer_spans = [answer_span] if answer_span else []
            spans = _find_spans(text, self._finders, answer_spans)
            spans_by_message.append(spans)
            if spans:
                for start, end in (*answer_spans, *find_passwords(text)):
                    passwords.add(text[start:end])
                for start, end in find_heuristic_passwords(text):
                    heuristic_passwords.add(text[start:end])

        passwords = _select_distinctive(passwords)
        heuristic_passwords = _select_distinctive(heuristic_passwords)
        candidate_matcher = TermMatcher(passwords | heuristic_passwords)
        matching_texts: dict[int, str] = {}
        occurrence_counts: Counter[str] = Counter()
        for index, text in enumerate(normalized_texts):
            for start, end in candidate_matcher.find_spans(text):
                matching_texts[index] = text
                occurrence_counts[fold_case(text[start:end])] += 1

        # A heuristic match with many occurrences is a nickname, so it is not propagated.
        for password in heuristic_passwords:
            if occurrence_counts[fold_case(password)] <= _MAX_HEURISTIC_OCCURRENCES:
                passwords.add(password)
        finders = [*self._finders, TermMatcher(passwords).find_spans]
        for index, text in matching_texts.items():
            spans_by_message[index] = _find_spans(text, finders, spans_by_message[index])
        return [
            replace_spans(text, spans) if spans else text
            for text, spans in zip(texts, spans_by_message, strict=True)
        ]


class CachingRedactor(Redactor):
    """A Redactor that caches spans by text, for chat context that changes little between replies.

    The cache holds only hashes and offsets, so it retains no erased text.
    """

    def __init__(self, terms: Sequence[str] = ()) -> None:
        super().__init__(terms)
        self._uncached_finders = self._finders
        self._finders = [self._find_cached_spans]
        self._span_cache: dict[int, tuple[Span, ...]] = {}

    def _find_cached_spans(self, text: str) -> tuple[Span, ...]:
        key = hash(text)
        spans = self._span_cache.get(key)
        if spans is None:
            if len(self._span_cache) >= _MAX_CACHE_ENTRIES:
                self._span_cache = {}
            spans = tuple(span for finder in self._uncached_finders for span in finder(text))
            self._span_cache[key] = spans
        return spans


def is_contact_detail(name: str) -> bool:
    """Return whether the contact label `name` is only a phone number or an e-mail address."""
    label = normalize_text(name).strip(" ~<>")
    digit_count = sum(map(str.isdigit, label))
    if digit_count >= 7 and all(char.isdigit() or char in " +()./-" for char in label):
        return True
    return (
        label != REDACTION_MARK
        and replace_spans(label, merge_spans(find_emails(label))) == REDACTION_MARK
    )


def _select_distinctive(passwords: set[str]) -> set[str]:
    """Return the `passwords` that are safe to redact everywhere, with and without trailing "!"."""
    # The "!" in "hunter2!" can be part of the password or sentence punctuation.
    variants = passwords | {password.rstrip("!") for password in passwords}
    return set(filter(is_distinctive, variants))


def _find_spans(
    text: str, finders: Sequence[SpanFinder], initial_spans: Sequence[Span] = ()
) -> list[Span]:
    """Return `initial_spans` merged with all spans that `finders` detect in `text`.

    Removing one secret can expose another, so the redacted text is searched until it is stable.
    """
    spans = list(initial_spans)
    redacted_text = replace_spans(text, spans) if spans else text
    for _ in range(_MAX_PASSES):
        new_spans = [span for finder in finders for span in finder(redacted_text)]
        if not new_spans:
            return spans
        spans = merge_spans(spans + map_to_original(new_spans, spans))
        redacted_text = replace_spans(text, spans)
    # Only adversarial input gets here. More passes would take quadratic time, so redact all of it.
    return [(0, len(text))]
