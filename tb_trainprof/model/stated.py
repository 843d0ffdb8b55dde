"""The waits that `cuda_sync` events state. Correlation ids count up, so they order launches and waits."""

from typing import Literal

import numpy as np
import polars as pl

from tb_trainprof.events.arrays import NONE, Ints
from tb_trainprof.model.tasks import Tasks
from tb_trainprof.step.analysis import Analysis


class StatedWaits:
    """Task `waiting[i]` starts after task `awaited[i]`. Host row `call[i]` waits for task `of_call[i]`."""

    def __init__(self, analysis: Analysis, tasks: Tasks) -> None:
        self.awaited = self.waiting = self.call = self.of_call = np.zeros(0, np.int64)
        if not analysis.trace.extras["correlation"].count():
            return
        syncs = analysis.trace.extras.filter(pl.col("correlation").is_not_null())
        task_of_work = np.argsort(tasks.work_row)[tasks.is_gloo.sum() :]
        self._work = analysis.trace.work.select("device", "stream", "correlation", task=task_of_work)

        on_stream = syncs.drop_nulls(["stream", "event_correlation"])
        self.awaited = self._launched(on_stream, "backward", "wait_on_stream", "event_correlation")
        self.waiting = self._launched(on_stream, "forward", "stream", "correlation")

        calls = analysis.host.table.select("correlation", call=analysis.host.rows)
        on_host = syncs.join(calls.filter(tasks.blocking_calls), on="correlation").with_columns(
            stream=pl.coalesce("wait_on_stream", "stream"),
            correlation=pl.coalesce("event_correlation", "correlation"),
        )
        of_call = self._launched(on_host, "backward", "stream", "correlation")
        self.call = on_host["call"].to_numpy()[of_call >= 0]
        self.of_call = of_call[of_call >= 0]

    def _launched(
        self, syncs: pl.DataFrame, side: Literal["backward", "forward"], stream: str, correlation: str
    ) -> Ints:
        """For each sync, the last task that was launched on a stream before a call, or the first after it."""
        if syncs.is_empty():
            return np.zeros(0, np.int64)
        asked = syncs.select("device", stream=stream, correlation=correlation).with_row_index()
        found = asked.sort("correlation").join_asof(
            self._work.drop_nulls().sort("correlation", "task"),
            on="correlation",
            by=["device", "stream"],
            strategy=side,
            check_sortedness=False,
        )
        return found.sort("index")["task"].fill_null(NONE).to_numpy()
