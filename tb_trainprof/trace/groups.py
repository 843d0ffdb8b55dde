"""The members of process groups, as global ranks."""

from functools import cache
from typing import Any

import msgspec
import numpy as np
import polars as pl

from tb_trainprof.trace.columns import table_of

_LARGEST_JOB = 2**20  # ranks; a larger size is damage, and is not spelled out


def read_members(ranks: Any, size: int | None, world_size: int | None) -> list[int] | None:
    """From a list, or from its text. None if Kineto shortened it, as it does past 30 ranks."""
    try:
        listed = msgspec.json.decode(ranks) if isinstance(ranks, str) else ranks
        members = msgspec.convert(listed, list[int])
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        members = []
    if members and all(0 <= rank < _LARGEST_JOB for rank in members):
        return members
    # Some versions of torch list no ranks for a group that holds them all.
    return list(range(size)) if size and size == world_size and 0 < size <= _LARGEST_JOB else None


def with_groups(table: pl.DataFrame, members: dict[str, list[int]], world_size: int | None) -> pl.DataFrame:
    """Gives collectives a `peer`, and `members` as a JSON list that is whole or else null."""
    columns = table.to_dict()
    receiver, sender = columns.pop("receiver"), columns.pop("sender")
    columns["peer"] = receiver.zip_with(receiver.is_not_null(), sender)
    if columns["collective"].null_count() < table.height:

        @cache
        def whole(text: str | None, group: str, size: int | None) -> str | None:
            ranks = read_members((text or "").strip('"'), size, world_size) or members.get(group)
            return str(ranks) if ranks else None

        rows = columns["collective"].is_not_null()
        stated = table[["members", "group", "group_size"]].filter(rows).iter_rows()
        places: dict[str | None, int] = {None: 0}
        place = np.zeros(table.height, np.uint32)
        place[rows.to_numpy()] = [places.setdefault(whole(*row), len(places)) for row in stated]
        columns["members"] = pl.Series(list(places), dtype=pl.String)[place]
    return table_of(columns)
