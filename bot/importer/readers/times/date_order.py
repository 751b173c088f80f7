"""Infers the order of day, month and year once for all dates in a file."""

from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from bot.importer.readers.times.calendars import to_ordinal
from lm.errors import MessageKey


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"

    def format_label(self) -> str:
        """Return the user-facing name of this order, such as "day/month/year"."""
        return str(MessageKey(f"date_order_{self}"))


class ParsedDate(NamedTuple):
    """The numeric fields of a date in source order, before the date order is known."""

    fields: tuple[int, int, int]
    era: str = ""
    order: DateOrder | None = None  # Set if the date's own format determines the order.
    weekday: int | None = None  # Monday is 0. Excludes orders that give another weekday.

    def get_ordinal(self, order: DateOrder) -> int | None:
        """Return the Gregorian ordinal under `order`, or None if that gives an invalid date."""
        values = dict(zip(self.order or order, self.fields, strict=True))
        ordinal = to_ordinal(year=values["y"], month=values["m"], day=values["d"], era=self.era)
        if ordinal and self.weekday in (None, (ordinal - 1) % 7):
            return ordinal
        return None


class DateOrderCost(NamedTuple):
    """The cost of reading a file's dates in one order. Compared lexicographically; lower wins."""

    invalid_date_count: int
    backward_step_count: int
    total_step_days: int


def infer_date_order(
    dates: list[ParsedDate], date_indices: list[int], default_order: DateOrder
) -> tuple[DateOrder, bool]:
    """Return (the lowest-cost order, whether it is ambiguous).

    `date_indices` indexes `dates` in message order. `default_order` breaks ties.
    """
    ordinals = {order: [date.get_ordinal(order) for date in dates] for order in DateOrder}
    costs = {order: _compute_cost(ordinals[order], date_indices) for order in DateOrder}
    best, runner_up = sorted(
        (DateOrder.DMY, DateOrder.MDY), key=lambda order: (costs[order], order != default_order)
    )
    if _is_year_first(costs[DateOrder.YMD], costs[best], default_order):
        best, runner_up = DateOrder.YMD, best
        is_tie = costs[best] == costs[runner_up]
    else:
        is_tie = costs[best][:2] == costs[runner_up][:2]  # Ignores `total_step_days`.
    return best, is_tie and ordinals[best] != ordinals[runner_up]


def _is_year_first(
    year_first: DateOrderCost, year_last: DateOrderCost, default_order: DateOrder
) -> bool:
    # Most dates with a two-digit year are valid in both directions, but the wrong direction turns
    # each one-day step into a one-year step.
    year_first_days = year_first.total_step_days + 3650 * year_first.invalid_date_count
    year_last_days = year_last.total_step_days + 3650 * year_last.invalid_date_count
    if default_order == DateOrder.YMD:
        return year_first_days <= year_last_days
    return year_first_days * 10 < year_last_days


def _compute_cost(ordinals: list[int | None], date_indices: list[int]) -> DateOrderCost:
    valid_ordinals = filter(None, (ordinals[index] for index in date_indices))
    steps = [current - previous for previous, current in pairwise(valid_ordinals)]
    return DateOrderCost(
        invalid_date_count=ordinals.count(None),
        backward_step_count=sum(step < 0 for step in steps),
        total_step_days=sum(map(abs, steps)),
    )
