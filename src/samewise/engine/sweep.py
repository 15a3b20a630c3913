"""Both ends of every pair, from rows too many for memory, with no random reads."""

import shutil
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle, pairwise

import numpy as np

from samewise.data.arrays import Floats, Ints
from samewise.data.rows import StoredRows
from samewise.engine.resources import memory_budget
from samewise.engine.runner import consecutive
from samewise.engine.view import View
from samewise.support.errors import SamewiseError, note

Block = tuple[View, list[Ints]]


def worth_sweeping(view: View, n_pairs: int) -> bool:
    """Whether the pairs name enough of some rows on disk to read those in order, and there is scratch room."""
    if not isinstance(view.source, StoredRows) or 16 * n_pairs < len(view.source):
        return False
    if n_pairs * view.width * view.dtype.itemsize < shutil.disk_usage(tempfile.gettempdir()).free // 2:
        return True
    note("There is no room for a scratch file in TMPDIR, so rows are read one at a time, which is slow.")
    return False


def sweep(view: View, kinds: Sequence[Ints]) -> Iterator[Block]:
    """Yield a block of mapped rows at a time, with the pairs of each kind that it completes.

    Pairs come as (earlier, later). The view is read once, in order. A pair's earlier row waits in a scratch file for the
    block that holds its later row. One thread works on that file while the others map the next block and sum the last.
    """
    plan = _Plan.of(kinds, room=max(memory_budget() // 24 // (view.width * view.dtype.itemsize), 256))
    spaces = [np.empty((0, view.width), view.dtype)] * 2  # Fresh pages are slow to touch, so the blocks take turns.
    scratch = view.buffer.scratch
    scratch.restart()

    def exchange(both: Floats, needed: Ints, ending: slice, going: Ints) -> Block:
        """`both` is room for the rows that have waited, and then the `needed` rows."""
        count = ending.stop - ending.start
        leaving = count + np.searchsorted(needed, plan.pairs[going, 0])
        try:
            for start, stop in pairwise([*np.flatnonzero(np.diff(going, prepend=-2) != 1).tolist(), len(going)]):
                scratch.write(int(going[start]) * both.strides[0], both.take(leaving[start:stop], axis=0).data)
            if count:
                scratch.read_next(both[:count].data)
        except OSError as error:
            raise SamewiseError(f"cannot use a scratch file: {error.strerror}; set TMPDIR to a larger disk") from error
        local = np.stack([np.arange(count), count + np.searchsorted(needed, plan.pairs[ending, 1])], axis=1)
        return View(both), [local[plan.kinds[ending] == kind] for kind in range(len(kinds))]

    with ThreadPoolExecutor(1) as clerk:
        waiting: deque[Future[Block]] = deque()
        for turn, (ending, going) in zip(cycle((0, 1)), plan.blocks(), strict=False):
            needed, count = _distinct(plan.pairs[going, 0], plan.pairs[ending, 1]), ending.stop - ending.start
            if len(spaces[turn]) < count + len(needed):
                spaces[turn] = np.empty((max(count + len(needed), plan.room), view.width), view.dtype)
            both = spaces[turn][: count + len(needed)]
            view.subset(needed).fill(both[count:])
            waiting.append(clerk.submit(exchange, both, needed, ending, going))
            if len(waiting) == 2:
                yield waiting.popleft().result()
        yield waiting.popleft().result()


def _distinct(*rows: Ints) -> Ints:
    """As `np.union1d`, which hashes, and takes ten times as long."""
    ordered = np.sort(np.concatenate(rows))
    return ordered[np.diff(ordered, prepend=-1) > 0]


@dataclass(frozen=True, eq=False)
class _Plan:
    """The pairs in the order of their slots in the scratch file: by their later row's block, then their earlier's."""

    pairs: Ints
    kinds: Ints
    first_blocks: Ints
    last_blocks: Ints
    room: int

    @staticmethod
    def of(kinds: Sequence[Ints], room: int) -> "_Plan":
        pairs = np.concatenate(kinds)
        # Blocks hold equally many pair ends, so that rows named by many pairs cannot overfill one.
        starts = np.unique(np.sort(pairs, axis=None)[::room])
        small = np.min_scalar_type(len(starts))
        first, last = ((np.searchsorted(starts, ends, side="right") - 1).astype(small) for ends in pairs.T)
        order = np.lexsort((first, last))
        kind = np.repeat(np.arange(len(kinds), dtype=np.uint8), [*map(len, kinds)])
        return _Plan(pairs[order], kind[order], first[order], last[order], room)

    def blocks(self) -> Iterator[tuple[slice, Ints]]:
        """For each block, the slots of the pairs that end in it, and of those that start in it."""
        leaving, n_blocks = np.argsort(self.first_blocks, kind="stable"), int(self.last_blocks[-1]) + 1
        arrivals, departures = (
            consecutive(np.bincount(blocks, minlength=n_blocks).tolist())
            for blocks in (self.last_blocks, self.first_blocks)
        )
        return ((ending, leaving[going]) for ending, going in zip(arrivals, departures, strict=True))
