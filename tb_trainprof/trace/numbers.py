"""Numbers as the file spells them, to arrays. It needs no NumPy, so a process that decodes starts sooner."""

import struct
from array import array
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from math import nan
from typing import Any, TypeAlias

import msgspec

from tb_trainprof.trace.schema import NULL

Column: TypeAlias = "array[Any]"

# Half of what fits into nanoseconds, so that a start and a duration can be added.
LARGEST_US = 2**62 // 1000
# Below this many microseconds a double still tells every nanosecond apart.
_EXACT_AS_FLOAT = 2**43
_NO_NUMBERS = (struct.error, OverflowError, TypeError)


def packed(code: str, values: Sequence[Any]) -> Column:
    """Twice as quick as `array(code, values)`."""
    return array(code, struct.pack(f"{len(values)}{code}", *values))


def integers(values: list[Any]) -> Column:
    with suppress(*_NO_NUMBERS):
        return packed("q", values)
    return packed("q", list(map(_whole, values)))


def floats(values: list[float | None]) -> Column:
    with suppress(*_NO_NUMBERS):
        return packed("d", values)
    return packed("d", [nan if value is None else value for value in values])


def microseconds(starts: list[Any], durations: list[Any]) -> tuple[Column, Column] | None:
    """None if they are not all numbers, or floats have lost digits: then `nanoseconds` needs their text."""
    with suppress(*_NO_NUMBERS):
        if type(sum(starts)) is int or -_EXACT_AS_FLOAT < min(starts) <= max(starts) < _EXACT_AS_FLOAT:
            return packed("d", starts), packed("d", durations)
    return None


def nanoseconds(text: Any) -> int:
    try:
        micros = Decimal(text) if isinstance(text, str | int) else Decimal("NaN")
        return round(micros * 1000) if abs(micros) < LARGEST_US else NULL
    except ArithmeticError:
        return NULL


def _whole(value: Any) -> int:
    """Also 7.0 and "7", as a tool that saved the trace again may write them."""
    try:
        number: int = value if type(value) is int else msgspec.convert(value, int, strict=False)
    except (msgspec.ValidationError, UnicodeError):
        return NULL
    # An unsigned address wraps. Anything larger is no number of ours.
    return (number - NULL) % 2**64 + NULL if NULL <= number < 2**64 else NULL
