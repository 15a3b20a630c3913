"""Slow work in the background. A job's state is a file, so that any worker can report on it."""

import os
import queue
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import psutil

from samewise.core.command import running_command
from samewise.core.diagnostics import collecting
from samewise.server.errors import ApiError, as_api_error
from samewise.server.limits import MAX_WAITING_JOBS
from samewise.server.schemas import Job, Problem
from samewise.server.settings import ServerSettings

MAX_KEPT_JOBS = 200
"""Older jobs are forgotten."""

ID_PATTERN = r"^[0-9]{1,9}-[0-9a-f]{16}$"
"""An id is the number of the worker's process, and a random text."""

Work = Callable[[Job], None]
"""It does a job, and records its outcome in the job's state."""


class Jobs:
    """The jobs of a server. Each worker runs its own, one at a time."""

    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._folder = Path(settings.work_folder)
        self._waiting: queue.Queue[tuple[Job, Work]] = queue.Queue(MAX_WAITING_JOBS)
        self._lock = threading.Lock()
        # A job may be cut off when the server stops, since a gallery is whole between any two transactions.
        threading.Thread(target=self._run_all, daemon=True).start()

    def start(self, kind: Literal["add", "refit"], work: Work, n_total: int | None = None) -> Job:
        """Put a job in the queue, and return its first state."""
        job = Job(id=f"{os.getpid()}-{secrets.token_hex(8)}", kind=kind, started=time.time(), n_total=n_total)
        with self._lock:
            if self._waiting.full():
                raise ApiError(429, "busy", "too many jobs are waiting; try again soon", {"Retry-After": "5"})
            self.save(job)
            self._waiting.put((job.model_copy(), work))
        for old_job in self.latest()[MAX_KEPT_JOBS:]:
            if old_job.state in ("done", "failed"):
                self._path_of(old_job.id).unlink(missing_ok=True)
        return job

    def get(self, job_id: str) -> Job | None:
        """Return the state of a job, or None if there is no such job."""
        try:
            job = Job.model_validate_json(self._path_of(job_id).read_bytes())
        except FileNotFoundError:
            return None
        worker = int(job.id.partition("-")[0])
        if job.state in ("waiting", "running") and not psutil.pid_exists(worker):
            job.state = "failed"
            job.error = Problem(code="interrupted", message="the server's worker stopped; start the job again")
        return job

    def latest(self) -> list[Job]:
        """Return all the jobs, with the latest first."""
        jobs = filter(None, (self.get(path.stem) for path in self._folder.glob("*.job")))
        return sorted(jobs, key=lambda job: job.started, reverse=True)

    def save(self, job: Job) -> None:
        """Publish a job's state. A reader gets the old state or the new one."""
        partial = self._path_of(job.id).with_suffix(".partial")
        partial.write_text(job.model_dump_json(), encoding="utf-8")
        partial.replace(self._path_of(job.id))

    def _path_of(self, job_id: str) -> Path:
        return self._folder / f"{job_id}.job"

    def _run_all(self) -> None:
        while True:
            self._run(*self._waiting.get())

    def _run(self, job: Job, work: Work) -> None:
        def show_progress(items: Iterable[Any], activity: str, total: int | None) -> Iterator[Any]:
            for n_done, item in enumerate(items):
                job.activity = activity
                job.n_done = n_done
                job.n_total = total
                self.save(job)
                yield item

        job.state = "running"
        try:
            self.save(job)
            # Adding reports its progress itself. A refit has only the bars that a command would show.
            with collecting(quiet=True), running_command(show_progress if job.kind == "refit" else None):
                work(job)
            job.state = "done"
        except Exception as error:
            job.state = "failed"
            job.error = Problem(**as_api_error(error, self._settings).body())
        self.save(job)
