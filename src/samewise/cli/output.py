"""Printing. Results go to standard output, and notes, warnings and progress go to standard error.

Ids and names come from users' files, so no text is ever read as Rich markup or passed on as a control character.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from samewise.core.diagnostics import Diagnostic

PIPED_TABLE_WIDTH = 400
"""The width of a table that goes to a pipe. It is generous, because a folded cell hinders a program that reads it."""

UNPRINTABLE = r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]"
"""Every control character but the newline, and the surrogates that stand for undecodable bytes in a file's name."""

CANNOT_TELL = "cannot tell"
"""The decision on a sample that the model cannot judge."""

_stdout = Console()
stderr = Console(stderr=True)


@dataclass(frozen=True)
class Answer:
    """What a command has printed as its result.

    Attributes
    ----------
    lines : set of str
        Its lines of text.
    covered_codes : set of str
        The codes of the diagnostics that it has put in words of its own.
    """

    lines: set[str] = field(default_factory=set)
    covered_codes: set[str] = field(default_factory=set)

    def has_said(self, diagnostic: Diagnostic) -> bool:
        """Return whether printing a diagnostic would only repeat the answer."""
        return diagnostic.code in self.covered_codes or str(diagnostic) in self.lines


_answer: ContextVar[Answer] = ContextVar("answer")


@contextmanager
def recording_answer() -> Iterator[Answer]:
    """Keep track of the result that a block prints."""
    answer = Answer()
    token = _answer.set(answer)
    try:
        yield answer
    finally:
        _answer.reset(token)


def mark_as_said(code: str) -> None:
    """Record that the answer states a diagnostic's caveat in other words, so that it is not printed again."""
    _answer.get(Answer()).covered_codes.add(code)


def print_text(text: str = "", style: str = "") -> None:
    """Print a line of the result on standard output. It is wrapped only on a terminal."""
    _answer.get(Answer()).lines.add(text)
    _stdout.print(as_literal(text, style), soft_wrap=not _stdout.is_terminal)


def print_to_stderr(text: str, style: str = "dim") -> None:
    """Print a line that is not part of the result on standard error. It is wrapped only on a terminal."""
    stderr.print(as_literal(text, style), soft_wrap=not stderr.is_terminal)


def print_json(value: Any) -> None:
    """Print a value as one line of strict JSON, which has no NaN or infinity."""
    print(json.dumps(value, allow_nan=False))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], title: str | None = None) -> None:
    """Print a table after an empty line, and under its title if it has one."""
    print_text()
    if title:
        print_text(title, "bold")
    print_bare_table(headings, rows)


def print_bare_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table with nothing above its headings."""
    columns = [Column(as_literal(heading), overflow="fold") for heading in headings]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        cells = [as_literal(cell) for cell in row]
        table.add_row(*cells)

    if _stdout.is_terminal:
        _stdout.print(table)
    else:
        Console(width=PIPED_TABLE_WIDTH).print(table)


def counted(count: int, singular: str, plural: str) -> str:
    """Return a count with the form of a word that agrees with it.

    Examples
    --------
    >>> counted(1, "query", "queries"), counted(1200, "query", "queries")
    ('1 query', '1,200 queries')
    """
    if count == 1:
        return f"1 {singular}"
    return f"{count:,} {plural}"


def as_literal(text: str, style: str = "") -> Text:
    """Return text that Rich does not read as markup, with an escape in place of each unprintable character."""
    return Text(re.sub(UNPRINTABLE, _escape_character, text), style)


def _escape_character(match: re.Match[str]) -> str:
    """Return the matched character as Python would write it in a string."""
    quoted = ascii(match[0])
    return quoted[1:-1]
