"""A scratch file for bytes that are written in any order and read once, in order."""

import tempfile
import weakref
from collections.abc import Iterator
from functools import cached_property
from typing import IO

PAGE = 2**21


class Scratch:
    """Pages that have been read are used again, so the file holds only what is waiting.

    Overwriting is also several times quicker than growing a file, so passes share one. It is opened when first
    needed, and has no name, so it goes however the process ends.
    """

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        """Forget what is waiting, and read from position 0 again."""
        self._places: dict[int, int] = {}
        self._free: list[int] = []
        self._n_read = 0

    def write(self, position: int, data: memoryview) -> None:
        for part in self._seeking(position, data):
            self._file.write(part)

    def read_next(self, out: memoryview) -> None:
        for part in self._seeking(self._n_read, out):
            self._file.readinto(part)  # type: ignore[attr-defined]
        start, self._n_read = self._n_read, self._n_read + out.nbytes
        self._free += [self._places.pop(page) for page in range(start // PAGE, self._n_read // PAGE)]

    def _seeking(self, position: int, data: memoryview) -> Iterator[memoryview]:
        """Each page's part of the data, with the file at its place."""
        data = data.cast("B")
        while data:
            page, offset = divmod(position, PAGE)
            if page not in self._places:
                self._places[page] = self._free.pop() if self._free else len(self._places)
            self._file.seek(self._places[page] * PAGE + offset)
            yield data[: PAGE - offset]
            position, data = position + PAGE - offset, data[PAGE - offset :]

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
