"""Both ends of every pair, from rows too many for memory, with no random reads."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

import numpy as np

from samewise.data.arrays import Floats, Ints
from samewise.data.rows import StoredRows, runs
from samewise.engine.resources import memory_budget
from samewise.engine.runner import in_threads
from samewise.engine.scratch import Scratch
from samewise.engine.sweep_plan import Plan
from samewise.engine.view import View
from samewise.support.errors import note
from samewise.support.progress import track

R = TypeVar("R")

BLOCKS_A_BUDGET, MOST_AT_ONCE = 24, 8
"""So the blocks in hand take up to a third of the budget."""


def worth_sweeping(view: View, kinds: Sequence[Ints]) -> bool:
    """Whether the pairs name enough of some rows on disk to read those in order, and there is scratch room."""
    n_pairs = sum(map(len, kinds))
    if not isinstance(view.source, StoredRows) or 16 * n_pairs < len(view.source):
        return False
    if any(setup.serves(view, kinds) for setup in _shared.get() or ()):  # Its files have taken their room already.
        return True
    if n_pairs * view.width * view.dtype.itemsize < shutil.disk_usage(tempfile.gettempdir()).free // 2:
        return True
    note("There is no room for a scratch file in TMPDIR, so rows are read one at a time, which is slow.")
    return False


def sweep(view: View, kinds: Sequence[Ints], work: Callable[[View, list[Ints]], R]) -> Iterator[R]:
    """Yield the `work` on each block of mapped rows, which is given the pairs of each kind that the block completes.

    Pairs come as (earlier, later). The view is read once, in order. A pair's earlier row waits in a scratch file for
    the block that holds its later row. Blocks are worked on side by side, and wait only for those before to write.
    """

    def visit(number: int) -> R:
        with _after_those_before(written, number):
            block = plan.block(number)
            whole = setup.take_space(block.size)
            space = whole[: block.size * view.width].reshape(block.size, view.width)
            view.subset(block.rows).fill(space[block.n_arriving :])
            for run in runs(block.slots):
                scratch.write(int(block.slots[run.start]) * row_bytes, space.take(block.leaving[run], axis=0))
        scratch.read(plan.arriving[number].start * row_bytes, space[: block.n_arriving])
        result = work(View(space), block.completed)
        setup.spaces.append(whole)
        return result

    with _setup_for(view, kinds) as setup:
        plan, scratch, row_bytes = setup.plan, setup.scratch, view.width * view.dtype.itemsize
        written: list[Future[None]] = [Future() for _ in range(len(plan))]
        scratch.clear()
        yield from track(in_threads(visit, range(len(plan)), MOST_AT_ONCE), "Sweeping", len(plan))


@contextmanager
def sharing_sweeps() -> Iterator[None]:
    """Within this, sweeps of the same pairs, one after another, share their plan, their memory and their file.

    Fresh pages cost several times as much as used ones, in memory and in a file alike.
    """
    setups: list[_Setup] = []
    token = _shared.set(setups)
    try:
        yield
    finally:
        _shared.reset(token)
        for setup in setups:
            setup.scratch.close()


class _Setup:
    """All that a sweep needs besides the rows. It also serves for narrower ones."""

    def __init__(self, view: View, kinds: Sequence[Ints]) -> None:
        self.kinds, self.width, self.dtype = kinds, view.width, view.dtype
        self.room = max(memory_budget() // BLOCKS_A_BUDGET // (view.width * view.dtype.itemsize), 256)
        self.plan, self.scratch = Plan.of(kinds, self.room), Scratch()
        self.spaces: list[Floats] = []

    def serves(self, view: View, kinds: Sequence[Ints]) -> bool:
        alike = len(kinds) == len(self.kinds) and all(map(np.array_equal, kinds, self.kinds))
        return alike and view.width <= self.width and view.dtype == self.dtype

    def take_space(self, n_rows: int) -> Floats:
        """Flat room for so many rows: a spare one, if that is large enough."""
        with suppress(IndexError):
            if len(space := self.spaces.pop()) >= n_rows * self.width:
                return space
        return np.empty(max(n_rows, self.room) * self.width, self.dtype)


_shared: ContextVar[list[_Setup] | None] = ContextVar("sweeps", default=None)


@contextmanager
def _setup_for(view: View, kinds: Sequence[Ints]) -> Iterator[_Setup]:
    if (setups := _shared.get()) is None:
        setup = _Setup(view, kinds)
        with closing(setup.scratch):
            yield setup
        return
    if setups and not setups[0].serves(view, kinds):
        setups.pop().scratch.close()
    if not setups:
        setups.append(_Setup(view, kinds))
    yield setups[0]


@contextmanager
def _after_those_before(ended: list["Future[None]"], number: int) -> Iterator[None]:
    """Task `number` leaves this only once all those before it have. If one has failed, those after it fail too."""
    try:
        yield
        if number:
            ended[number - 1].result()
    except BaseException as error:
        ended[number].set_exception(error)
        raise
    ended[number].set_result(None)
