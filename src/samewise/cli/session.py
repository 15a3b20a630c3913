"""The order in which a command prints: progress while it works, then its answer, then its warnings and notes."""

import logging
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from rich.console import RenderableType
from rich.progress import MofNCompleteColumn, Progress

from samewise.cli import output
from samewise.core.command import ProgressDisplay, running_command
from samewise.core.diagnostics import Diagnostic, Level, SamewiseWarning, logger

SECONDS_BEFORE_BAR = 0.7
"""How long work runs before its progress bar appears. Sooner makes quick steps flicker, and later looks like a hang."""

DIAGNOSTICS_ABOVE_BARS = 3
"""So many of the latest diagnostics show above the bars. A display that outgrew the terminal could not be erased."""

PROGRESS_CODES = frozenset(
    {
        "cluster-has-no-worker",
        "downloading-vision-model",
        "downloading-weights",
        "no-room-for-scratch-file",
        "resuming-checkpoint",
    }
)
"""The notes that say how long the user has to wait, or why. They would be useless after the answer."""


@contextmanager
def command_session() -> Iterator[None]:
    """Run a block as a command. Messages spell options as flags, and a terminal shows progress.

    Warnings and notes are held back until the block ends, even if an error or a signal ends it. Each is then printed
    once, unless the answer has said it already.
    """
    held = _HeldDiagnostics()
    with ExitStack() as stack:
        answer = stack.enter_context(output.recording_answer())
        stack.callback(held.print_after, answer)
        stack.enter_context(_diagnostics_sent_to(held))
        progress_display = None
        if output.stderr.is_terminal:
            progress_display = stack.enter_context(_progress_bars(held))
        stack.enter_context(running_command(progress_display))
        yield


class _HeldDiagnostics(logging.Handler):
    """Keeps the distinct notes and warnings of a command, in the order in which they arose."""

    def __init__(self) -> None:
        super().__init__()
        self.diagnostics: list[Diagnostic] = []
        self._seen_lines: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        """Take a note from the logger."""
        self._add(Diagnostic(getattr(record, "code", ""), Level.NOTE, record.getMessage()))

    def show_warning(self, message: Warning | str, *_source: Any, **_named_source: Any) -> None:
        """Stand in for `warnings.showwarning`, and leave out the file and line that the warning came from."""
        self._add(Diagnostic(getattr(message, "code", ""), Level.WARNING, str(message)))

    def print_after(self, answer: output.Answer) -> None:
        """Print the warnings and then the notes, apart from those that the answer has said."""
        unsaid = [diagnostic for diagnostic in self.diagnostics if not answer.has_said(diagnostic)]
        if unsaid and answer.lines and output.stderr.is_terminal:
            output.print_to_stderr("")
        for diagnostic in sorted(unsaid, key=lambda diagnostic: not diagnostic.is_warning):
            output.print_to_stderr(str(diagnostic), _style_of(diagnostic))

    def _add(self, diagnostic: Diagnostic) -> None:
        line = str(diagnostic)
        if line in self._seen_lines:
            return
        self._seen_lines.add(line)
        if diagnostic.code in PROGRESS_CODES:
            output.print_to_stderr(line)
        else:
            self.diagnostics.append(diagnostic)


class _BarsUnderDiagnostics(Progress):
    """Progress bars under the latest held diagnostics, so that a user can stop long work that has started wrongly."""

    def __init__(self, held: _HeldDiagnostics) -> None:
        self._held = held
        columns = [*Progress.get_default_columns(), MofNCompleteColumn()]
        super().__init__(*columns, console=output.stderr, transient=True, redirect_stdout=False)

    def get_renderables(self) -> Iterator[RenderableType]:
        """Yield what Rich draws at each refresh."""
        for diagnostic in self._held.diagnostics[-DIAGNOSTICS_ABOVE_BARS:]:
            yield output.as_literal(str(diagnostic), _style_of(diagnostic))
        yield from super().get_renderables()


def _style_of(diagnostic: Diagnostic) -> str:
    return "yellow" if diagnostic.is_warning else "dim"


@contextmanager
def _diagnostics_sent_to(held: _HeldDiagnostics) -> Iterator[None]:
    """Divert the notes and warnings of a block, and then restore the settings of `logging` and `warnings`."""
    previous_level = logger.level
    with warnings.catch_warnings():
        warnings.simplefilter("always", SamewiseWarning)
        warnings.showwarning = held.show_warning
        logger.setLevel(logging.INFO)
        logger.addHandler(held)
        try:
            yield
        finally:
            logger.removeHandler(held)
            logger.setLevel(previous_level)


@contextmanager
def _progress_bars(held: _HeldDiagnostics) -> Iterator[ProgressDisplay]:
    """Provide a display that draws a bar for each slow loop, and erases it when the loop ends."""
    bars = _BarsUnderDiagnostics(held)

    def show_progress(items: Iterable[Any], description: str, total: int | None) -> Iterator[Any]:
        start_time = time.monotonic()
        task = bars.add_task(description, total=total, visible=False)
        try:
            for item in items:
                yield item
                bars.advance(task)
                if time.monotonic() - start_time > SECONDS_BEFORE_BAR:
                    bars.update(task, visible=True)
                    bars.start()
        finally:
            bars.remove_task(task)
            if not bars.task_ids:
                bars.stop()

    try:
        yield show_progress
    finally:
        bars.stop()
