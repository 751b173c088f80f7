"""Detects whether an export lists its messages newest first."""

from collections.abc import Iterable


def is_descending(steps: Iterable[int]) -> bool:
    """Return whether over two thirds of the nonzero `steps` between message times are negative.

    A minority of opposite steps is normal: clocks change, and messages are delivered late.
    """
    score = sum(1 if step < 0 else -2 for step in steps if step)
    return score > 0
