"""Builders for inline keyboards. `bot.strings.callbacks` defines the data that buttons send."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bot.store.outbox import ButtonRows
from bot.strings.callbacks import CallbackData

MAX_LABEL_LENGTH = 40
Button = tuple[str, str]  # (label, encoded callback data)


class Screen(NamedTuple):
    """The text and inline keyboard of one message."""

    text: str
    buttons: ButtonRows = ()


def create_button(label: str, data: CallbackData, *, is_selected: bool = False) -> Button:
    """Return a button with `label` truncated, and with a check mark if `is_selected`."""
    if len(label) > MAX_LABEL_LENGTH:
        label = label[: MAX_LABEL_LENGTH - 1] + "…"
    if is_selected:
        label = f"✓ {label}"
    return label, data.encode()


def split_into_rows(buttons: Sequence[Button], row_width: int = 2) -> list[Sequence[Button]]:
    return [buttons[start : start + row_width] for start in range(0, len(buttons), row_width)]


def paginate_rows(
    rows: ButtonRows, page_size: int, page: int, create_page_data: Callable[[int], CallbackData]
) -> list[Sequence[Button]]:
    """Return the `rows` of `page`, followed by a navigation row if there are other pages.

    `create_page_data` returns the callback data that opens a given page number.
    """
    start = page * page_size
    end = start + page_size
    navigation_row = []
    if page > 0:
        navigation_row.append(create_button("‹ Previous", create_page_data(page - 1)))
    if end < len(rows):
        navigation_row.append(create_button("More ›", create_page_data(page + 1)))
    page_rows = list(rows[start:end])
    if navigation_row:
        page_rows.append(navigation_row)
    return page_rows
