"""What the file says around its events, and what was wrong with it."""

import json
from collections import Counter
from typing import Any, TypeVar

import msgspec

from tb_trainprof.summary import Notice
from tb_trainprof.trace.chunks import Envelope
from tb_trainprof.trace.groups import read_members
from tb_trainprof.trace.lenient import Parser
from tb_trainprof.trace.repair import UNREADABLE, check_nesting
from tb_trainprof.trace.tables import DeviceInfo, Header
from tb_trainprof.units import format_count

T = TypeVar("T")


def top_level(envelope: Envelope, counts: Counter[str]) -> dict[str, Any]:
    """The file's top-level object, with an empty list of events."""
    text = envelope.before + (
        envelope.after or (b"]" if envelope.before.lstrip().startswith(b"[") else b"]}")
    )
    check_nesting(text)
    try:
        top = json.loads(text)
    except (ValueError, RecursionError):
        counts["header"] += 1
        try:
            top = json.loads(msgspec.json.encode(Parser(text.decode(errors="replace")).value()))
        except (ValueError, *UNREADABLE):
            top = None
    return top if isinstance(top, dict) else {}


def read_header(top: dict[str, Any]) -> Header:
    job = top.get("distributedInfo")
    world_size = _get(job, "world_size", int)
    groups = [(_get(group, "pg_name", str), group) for group in _get(job, "pg_config", list) or []]
    sizes = {name: size for name, group in groups if name and (size := _get(group, "pg_size", int))}
    return Header(
        origin_ns=0,
        base_time_ns=_get(top, "baseTimeNanoseconds", int),
        rank=_get(job, "rank", int),
        world_size=world_size,
        backend=_get(job, "backend", str),
        groups=sizes,
        members={
            name: members
            for name, group in groups
            if name and (members := read_members(group.get("ranks"), sizes.get(name), world_size))
        },
        host_name=_get(top, "host_name", str),
        wants_memory=bool(_get(top, "profile_memory", int)),
        devices=[
            DeviceInfo(
                id=_get(device, "id", int) or 0,
                name=_get(device, "name", str) or None,
                capacity_bytes=_get(device, "totalGlobalMem", int),
                compute_major=_get(device, "computeMajor", int),
                compute_minor=_get(device, "computeMinor", int),
            )
            for device in _get(top, "deviceProperties", list) or []
        ],
    )


def _get(holder: Any, key: str, type_: type[T]) -> T | None:
    try:
        value = msgspec.convert(holder[key], type_, strict=False)
        msgspec.msgpack.encode(value if type_ is not list else None)  # lone surrogates, huge numbers
    except (msgspec.ValidationError, KeyError, TypeError, UnicodeError, OverflowError):
        return None
    return value


def damage_warnings(counts: Counter[str], cut_off: bool) -> list[Notice]:
    warnings = []
    damage = [f"{format_count(counts[key], 'event')} {key}" for key in ("repaired", "lost") if counts[key]]
    damage += ["the text around the events repaired"] * bool(counts["header"])
    if damage:
        warnings.append(Notice("repaired_json", f"The file is not valid JSON: {', '.join(damage)}."))
    if counts["lost"]:
        warnings.append(
            Notice("lost_events", "The time of the events that were lost may be in the wrong phase.")
        )
    if cut_off:
        message = "The file ends among its events: it is still being written, or its writer was stopped."
        warnings.append(Notice("cut_off", message))
    elif counts["gzip"]:
        message = "The compressed data is cut short or fails its checksum, so some values may be wrong."
        warnings.append(Notice("damaged_gzip", message))
    if counts["bad_times"]:
        left_out = format_count(counts["bad_times"], "event")
        warnings.append(Notice("bad_times", f"Left out {left_out} with a missing or impossible time."))
    return warnings
