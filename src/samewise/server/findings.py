"""Keeping a slow finding about the whole gallery, such as its suggestions, and making it anew after a change."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Generic, TypeVar

from samewise.core.diagnostics import collecting
from samewise.core.errors import EmptyGalleryError
from samewise.identification.gallery import Gallery

T = TypeVar("T")

PATIENCE_SECONDS = 2.0
"""A request waits for a new finding only if the last one took less than this."""


@dataclass(frozen=True)
class _Made(Generic[T]):
    value: T | None
    revision: str
    seconds: float


class Finding(Generic[T]):
    """The latest result of a function of the gallery. It runs on a handle of its own, so it holds up no query."""

    def __init__(self, path: str, find: Callable[[Gallery], T]) -> None:
        self._path = path
        self._find = find
        self._lock = threading.Lock()
        self._latest: _Made[T] = _Made(None, "", 0)
        self._running: Future[_Made[T]] | None = None

    def get(self, revision: str) -> tuple[T | None, bool]:
        """Return the latest result, and whether it is that of this revision. It is None if there is nothing yet."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        # A run that is under way may be for an earlier revision, and then it takes a second one.
        for _ in range(2):
            running = self._update(revision)
            if running is not None and self._latest.seconds < PATIENCE_SECONDS:
                wait([running], timeout=max(deadline - time.monotonic(), 0))
        with self._lock:
            self._collect()
            return self._latest.value, self._latest.revision == revision

    def _update(self, revision: str) -> "Future[_Made[T]] | None":
        """Return the run that is under way, after starting one if the latest result is out of date."""
        with self._lock:
            self._collect()
            if self._latest.revision == revision:
                return None
            if self._running is None:
                self._running = Future()
                threading.Thread(target=self._run, args=(self._running,), daemon=True).start()
            return self._running

    def _collect(self) -> None:
        """Take the result of a finished run, or raise its error."""
        if self._running is not None and self._running.done():
            finished = self._running
            self._running = None
            self._latest = finished.result()

    def _run(self, future: "Future[_Made[T]]") -> None:
        start_time = time.monotonic()
        try:
            gallery = Gallery(self._path)
            revision = gallery.status().revision
            try:
                with collecting(quiet=True):
                    value = self._find(gallery)
            except EmptyGalleryError:
                value = None
            future.set_result(_Made(value, revision, time.monotonic() - start_time))
        except Exception as error:
            future.set_exception(error)
