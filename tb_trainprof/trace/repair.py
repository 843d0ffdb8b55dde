"""Rewrites a damaged chunk as valid JSON, event by event."""

import itertools
from array import array
from collections import Counter
from typing import Any

import msgspec

from tb_trainprof.trace.chunks import EVENT_START
from tb_trainprof.trace.lenient import Parser
from tb_trainprof.trace.limits import NESTING
from tb_trainprof.trace.possessive import re
from tb_trainprof.trace.schema import Event

SEPARATORS = b", \t\r\n"
UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)

_decode_event = msgspec.json.Decoder(Event, strict=False).decode
_STRINGS = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"')
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_UP_OR_DOWN = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_TIME_KEY = re.compile(rb'"ts"\s*:')


def repair(chunk: bytes, counts: Counter[str]) -> bytes:
    """The chunk's events as a JSON list. Adds to the counts of `repaired` and `lost` events."""
    starts = [match.start() for match in EVENT_START.finditer(chunk)]
    events = []
    for start, end in itertools.pairwise([0, *starts, len(chunk)]):
        piece = chunk[start:end].strip(SEPARATORS)
        if not piece:
            continue
        if _is_sound(piece):
            events.append(piece)
            continue
        check_nesting(piece)
        mended = _mend(piece)
        if mended:
            events.append(mended)
            counts["repaired"] += 1
        # Events whose start was destroyed are part of this piece.
        counts["lost"] += max(1, len(_TIME_KEY.findall(piece))) - bool(mended)
    return b"[" + b",".join(events) + b"]"


def check_nesting(text: bytes) -> None:
    if text.count(b"[") + text.count(b"{") <= NESTING.value:
        return
    moves = array("b", _STRINGS.sub(b"", text).translate(_UP_OR_DOWN, _NOT_BRACKETS))
    if any(map(NESTING.value.__lt__, itertools.accumulate(moves))):
        NESTING.refuse()


def _is_sound(event: bytes) -> bool:
    try:
        event.decode()
        _decode_event(event)
    except UNREADABLE:
        return False
    return True


def _mend(piece: bytes) -> bytes | None:
    try:
        event = Parser(piece.decode(errors="replace")).value()
    except RecursionError:
        return None
    if not isinstance(event, dict) or not isinstance(event.get("ph"), str):
        return None
    if not _fits(event):
        if isinstance(event.get("args"), dict):
            event["args"] = {
                key: value for key, value in event["args"].items() if _fits({"args": {key: value}})
            }
        event = {key: value for key, value in event.items() if _fits({key: value})}
    return msgspec.json.encode(event)


def _fits(event: dict[str, Any]) -> bool:
    return _is_sound(msgspec.json.encode(event))
