"""Passes over a Dask DataFrame, and their sharing between calls that run side by side."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import dask
import pandas as pd
from tqdm import tqdm

from simstat.design import threads
from simstat.sums.rows import Sums

_FAN_IN = 4
# A pass waits this many seconds for the other calls to join it. One of them may be held up by a
# lock that a waiting one has, as a cached property's is in Python 3.11.
_PATIENCE = 2.0


def joined(*sums: Any) -> Any:
    """Add up sums, or lists of them, in order. None stands for those of no rows."""
    present = [part for part in sums if part is not None]
    if not present or not isinstance(present[0], Batch):
        return reduce(operator.add, present) if present else None
    return Batch(map(joined, *present))


class Batch(tuple[Any, ...]):
    """Items that are added up one by one."""


class Passes:
    """Runs a function on every partition, and counts how often."""

    def __init__(self, progress: bool) -> None:
        self.count, self.progress = 0, progress
        self._bar: Any = None

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Show the passes that are made meanwhile, if they last."""
        if self._bar is not None:
            yield
            return
        layout = "Dask: {n} passes done, now{desc} [{elapsed}]"
        hidden = not self.progress
        with tqdm(bar_format=layout, delay=1, leave=False, disable=hidden, miniters=0) as bar:
            self._bar = bar
            try:
                yield
            finally:
                self._bar = None

    def run(self, parts: list[Any], task: Callable[[pd.DataFrame], Any]) -> Any:
        # Wrapped once, the task is sent once and is not searched for Dask collections.
        shared = dask.delayed(partial(_unless_empty, task), traverse=False)
        sums = [dask.delayed(_call)(shared, part) for part in parts]
        while len(sums) > 1:
            sums = [
                dask.delayed(joined)(*sums[i : i + _FAN_IN]) for i in range(0, len(sums), _FAN_IN)
            ]
        with self.shown():
            self._bar.set_description_str(f" reading {len(parts)} partitions", refresh=False)
            self._bar.update(0)
            [total] = threads.compute(sums[0])
            self._bar.update()
        self.count += 1
        return total


def _call(task: Callable[[pd.DataFrame], Any], part: pd.DataFrame) -> Any:
    return task(part)


def _unless_empty(task: Callable[[pd.DataFrame], Any], part: pd.DataFrame) -> Any:
    return task(part) if len(part) else None


class Sharing:
    """Lets calls that each make passes, one after another, make them together.

    Each call has a thread. Once all that have not ended are waiting for a pass, the thread that
    started them makes one for all. No result depends on which calls shared its pass.
    """

    def __init__(self, run: Callable[[list[Any]], Sequence[Sums]]) -> None:
        self._run, self._local = run, threading.local()

    def total(self, summarize: Any) -> Sums:
        team: _Team | None = getattr(self._local, "team", None)
        return self._run([summarize])[0] if team is None else team.wait(summarize)

    def together(self, *calls: Callable[[], Any]) -> list[Any]:
        if (team := getattr(self._local, "team", None)) is not None:
            return team.branch(calls)
        team = _Team(self._local)
        return team.serve(self._run, partial(team.branch, calls))


class _Team:
    def __init__(self, local: threading.local) -> None:
        self.local, self.changed = local, threading.Condition()
        self.busy = 0
        self.waiting: list[tuple[Any, Future[Sums]]] = []
        self.failure: BaseException | None = None

    def wait(self, summarize: Any) -> Sums:
        future: Future[Sums] = Future()
        with self.changed:
            if self.failure is not None:
                raise self.failure
            self.waiting.append((summarize, future))
            self._count(-1)
        return future.result()

    def branch(self, calls: Sequence[Callable[[], Any]]) -> list[Any]:
        left = len(calls)

        def ended() -> None:
            nonlocal left
            with self.changed:
                # The last to end hands its place back to the caller, who may want a pass next.
                self._count(-1 if (left := left - 1) else 0)

        self._count(max(left - 1, 0))
        futures = [self._start(call, ended) for call in calls]
        for future in futures:
            future.exception()
        return [future.result() for future in futures]

    def serve(self, run: Callable[[list[Any]], Sequence[Sums]], call: Callable[[], Any]) -> Any:
        self._count(1)
        outcome, batch = self._start(call, partial(self._count, -1)), self.waiting[:0]
        try:
            while True:
                with self.changed:
                    self.changed.wait_for(lambda: not self.busy, _PATIENCE)
                    if not (self.busy or self.waiting):
                        break
                    batch, self.waiting = self.waiting, []
                    self.busy += len(batch)
                totals = run([summarize for summarize, _ in batch]) if batch else ()
                for (_, future), total in zip(batch, totals, strict=True):
                    future.set_result(total)
        except BaseException as failure:
            with self.changed:
                self.failure = failure
                for _, future in batch + self.waiting:
                    if not future.done():
                        future.set_exception(failure)
            raise
        return outcome.result()

    def _count(self, change: int) -> None:
        with self.changed:
            self.busy += change
            self.changed.notify()

    def _start(self, call: Callable[[], Any], ended: Callable[[], None]) -> Future[Any]:
        future: Future[Any] = Future()

        def work() -> None:
            self.local.team = self
            try:
                future.set_result(call())
            except BaseException as failure:
                future.set_exception(failure)
            finally:
                ended()

        threading.Thread(target=work, daemon=True).start()
        return future
