"""Finding the table in a grid of cells: below which titles it starts, and which line is its header.

Every reader looks for its header with `find_table`, whose one test is `_HeaderTest.accepts`. A reader supplies only
what is particular to its kind of file: the headings that it knows, and how a header differs from its data.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from statistics import median_high

import numpy as np
import pyarrow.compute as pc

from samewise.core.arrays import Floats
from samewise.core.errors import SamewiseError
from samewise.core.labels import tidy
from samewise.core.texts import find_heading, heading_key, is_gap, is_number
from samewise.io.formats.column import Column
from samewise.io.formats.grid import LINE, Grid
from samewise.io.formats.text_cells import SPACES
from samewise.io.formats.vector_cells import is_vector_text

TOP_ROWS = 50
"""The header is sought among this many rows. More would allow longer preambles, but risk taking data for a header."""
WIDTH_SAMPLE_ROWS = 20 * TOP_ROWS
"""A table's width is the median over this many rows, so that the data outvote any titles and comments."""
MAX_TITLE_LINES = 5
"""A longer run of lines above an empty line is taken to be data. A higher limit would risk dropping samples."""

MIN_NUMBERED_OVER_FRACTIONS = 2
MIN_NUMBERED_OVER_INTEGERS = 5
"""How long a run such as 0, 1, 2 must be to count as a header. Among whole numbers, a short run may well be data."""

DECIMAL_SAMPLE_ROWS = 50
DECIMAL_SAMPLE_COLUMNS = 200
"""The decimal mark is voted on by a block of cells of this size, which keeps the vote cheap in a wide table."""
MAX_VOTING_CELL_LENGTH = 39
"""A longer cell is hardly one number, so it has no vote."""

NUMBERING = "#"
"""The heading of a column that numbers the rows. It also starts a comment."""
ROW_NUMBER_HEADING = re.compile(r"|#|unnamed:?_\d+|index")
"""pandas and R write their index under no heading. pandas later calls that column "Unnamed: 0" or "index"."""
TOTALS = ("total", "totals", "grand_total")
SUMMARIES: dict[str, Callable[[Floats], float]] = {"sum": np.sum, "mean": np.mean, "average": np.mean}
"""These words may be names too, so they mark a summary row only if its numbers bear that out."""

POINT_NUMBER = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
COMMA_NUMBER = re.compile(r"[-+]?(?![1-9]\d{0,2},\d{3}$)\d*,\d+([eE][-+]?\d+)?")
"""A number with a decimal comma. It does not match "1,234", whose comma may mark thousands."""


def find_table(
    grid: Grid,
    is_known: Callable[[set[str]], bool],
    is_header: Callable[[list[str], list[str]], bool],
) -> Grid:
    """Return the rows of data in a grid, with their header if they have one.

    Parameters
    ----------
    grid : Grid
        The rows of a file, which may start with titles and comments.
    is_known : callable
        Given the `heading_key` of each cell of a line, it says whether those are headings that the reader knows.
    is_header : callable
        Given the cells of a line and the values below them, it says whether the line is unlike the reader's data.

    Returns
    -------
    Grid
        The rows below the header. If there is no header, they are the rows below any titles.
    """
    if grid.unit != LINE:  # The entries of JSON or of an array have no titles or header among them.
        return grid
    grid = _without_split_titles(grid)
    width = median_high(grid.widths[:WIDTH_SAMPLE_ROWS].tolist())
    test = _HeaderTest(grid, width, is_known, is_header)

    for index in range(min(len(grid), TOP_ROWS)):
        if test.accepts(index):
            header = tuple(tidy(cell) for cell in test.cells(index))
            table = replace(grid.below(index + 1), header=header)
            return _finish_table(table, len(header))
        if test.is_data(index):
            break
    return _finish_table(without_titles(grid), width)


@dataclass(frozen=True)
class _HeaderTest:
    """The test of whether a line of a grid is its header. `width` is the usual number of cells in a row."""

    grid: Grid
    width: int
    is_known: Callable[[set[str]], bool]
    is_unlike_data: Callable[[list[str], list[str]], bool]

    def accepts(self, index: int) -> bool:
        """Return whether a line has known headings, or else is full and unlike the data below it."""
        cells = self.cells(index)
        if self._has_known_headings(cells):
            return True
        if not self._is_full(index):
            return False
        return self.is_unlike_data(cells, _values_below(self.grid, index))

    def is_data(self, index: int) -> bool:
        """Return whether a line that is no header is a row of data, so that no header can follow it."""
        is_comment = self.grid.row(index)[0].startswith("#")
        if is_comment or not self._is_full(index):
            return False
        is_set_apart = index < _count_lines_set_apart(self.grid)
        has_number = any(map(is_number, self.cells(index)))
        return has_number or not is_set_apart

    def cells(self, index: int) -> list[str]:
        """Return the cells of a line, without a comment mark in front of them."""
        cells = self.grid.row(index)
        if _starts_with_comment_mark(self.grid, index):
            return cells[1:]
        return cells

    def _has_known_headings(self, cells: list[str]) -> bool:
        if len(cells) <= self.width / 2:
            return False
        return self.is_known({heading_key(cell) for cell in cells})

    def _is_full(self, index: int) -> bool:
        """Return whether a line has a cell for every column. One may be blank, as over the index of pandas."""
        cells = self.cells(index)
        if len(cells) < self.width:
            return False
        n_blank = cells.count("")
        if n_blank != 1:
            return n_blank == 0
        # Just above known headings, a blank cell shows a line that only names groups of columns.
        has_next_line = index + 1 < len(self.grid)
        return not (has_next_line and self._has_known_headings(self.grid.row(index + 1)))


def _starts_with_comment_mark(grid: Grid, index: int) -> bool:
    """Return whether a row starts with a "#" that heads no column. Such a row has more cells than the data have."""
    if grid.row(index)[0] != NUMBERING or grid.widths[index] == 1:
        return False
    rows_below = grid.rows[index + 1 : index + 1 + WIDTH_SAMPLE_ROWS]
    lengths = pc.list_value_length(rows_below).to_pylist()
    if not lengths:
        return True
    return bool(grid.widths[index] > median_high(lengths))


def _values_below(grid: Grid, index: int) -> list[str]:
    """Return the next row, with each missing cell filled in from the first row further down that has it."""
    values: list[str] = []
    stop = min(len(grid), index + 1 + TOP_ROWS)
    for lower_index in range(index + 1, stop):
        side_by_side = zip_longest(values, grid.row(lower_index), fillvalue="")
        values = [lower if is_gap(value) else value for value, lower in side_by_side]
        if len(values) >= grid.widths[index] and not any(map(is_gap, values)):
            break
    return values


def counts_columns(row: Sequence[str]) -> bool:
    """Return whether a row reads 0, 1, 2, ..., as pandas heads unnamed columns. A blank may stand over the index."""
    cells = list(row)
    if cells and not cells[0]:
        cells = cells[1:]
    return bool(cells) and _counts_from(0, cells)


def is_pandas_header(row: Sequence[str], below: Sequence[str], is_numeric: Callable[[str], bool]) -> bool:
    """Return whether a row is the header that pandas writes for an index, or for unnamed columns.

    A row of 0, 1, 2, ... may also be data. It is taken as such if every value below it passes `is_numeric`.
    """
    if not row[0]:
        return True
    return counts_columns(row) and not all(map(is_numeric, below))


def heads_numbers(row: Sequence[str], below: Sequence[str]) -> bool:
    """Return whether a row names the numbers below it, either mostly with words or by counting from 0 or 1."""
    over_numbers = []
    for cell, value in zip(row, below, strict=False):
        if not is_gap(cell) and _holds_numbers(value):
            over_numbers.append(cell)
    numbers = [cell for cell in over_numbers if _holds_numbers(cell)]
    if len(numbers) < len(over_numbers) / 2:
        return True

    if not (_counts_from(0, numbers) or _counts_from(1, numbers)):
        return False
    has_fractions_below = any(is_number(value) and not value.isdigit() for value in below)
    if has_fractions_below:
        return len(numbers) >= MIN_NUMBERED_OVER_FRACTIONS
    return len(numbers) >= MIN_NUMBERED_OVER_INTEGERS


def _counts_from(first: int, cells: list[str]) -> bool:
    return cells == [str(first + step) for step in range(len(cells))]


def _holds_numbers(cell: str) -> bool:
    return is_number(cell) or is_vector_text(cell)


def find_column(columns: Sequence[Column], names: Iterable[str], source: str) -> Column | None:
    """Return the column that has the first of `names` as its heading, by the rules of `find_heading`, or None."""
    position = find_heading([column.name for column in columns], names, source)
    if position is None:
        return None
    return columns[position]


def snake_case_key(heading: str) -> str:
    """Return the `heading_key` of a heading after splitting its camel case, so that "userId" becomes "user_id"."""
    return heading_key(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", heading))


def without_titles(grid: Grid) -> Grid:
    """Return a grid without the comments and titles at its top."""
    if grid.unit != LINE:
        return grid
    grid = _without_split_titles(grid)
    max_titles = min(len(grid) - 1, TOP_ROWS)
    n_titles = 0
    while n_titles < max_titles and _is_title_or_comment(grid, n_titles):
        n_titles += 1
    return grid.below(n_titles)


def _is_title_or_comment(grid: Grid, index: int) -> bool:
    """Return whether a row is a comment, or a lone text above a table of several columns."""
    cells = grid.row(index)
    first = cells[0]
    if first == "#" or first.startswith("# "):
        return True
    has_several_columns = grid.widths[-1] > 1
    if not has_several_columns or len(cells) > 1 or is_number(first):
        return False
    has_empty_line_below = grid.lines[index + 1] > grid.lines[index] + 1
    is_excel_hint = first == "sep="  # This is what remains of the line "sep=;" once it is cut at the delimiter.
    return bool(has_empty_line_below or " " in first or is_excel_hint)


def _count_lines_set_apart(grid: Grid) -> int:
    """Count the few rows at the top that stand above an empty line, if the rows below have none between them."""
    rows_above_gaps = np.flatnonzero(np.diff(grid.lines[:TOP_ROWS]) > 1)
    if len(rows_above_gaps) == 0:
        return 0
    n_set_apart = int(rows_above_gaps[-1]) + 1
    n_below = len(grid) - n_set_apart
    if n_set_apart > MAX_TITLE_LINES or n_below < 2:
        return 0
    return n_set_apart


def _without_split_titles(grid: Grid) -> Grid:
    """Drop the titles of a file whose cells are separated by spaces.

    There a title has been split into its words. It shows only as a line of prose that is set apart, and whose number
    of words is the width of no row of data.
    """
    if grid.delimiter != SPACES:
        return grid
    n_set_apart = _count_lines_set_apart(grid)
    data_widths = set(grid.widths[n_set_apart:TOP_ROWS].tolist())
    for index in range(n_set_apart):
        words = grid.row(index)
        if not _is_prose(words) or len(words) in data_widths:
            return grid.below(index)
    return grid.below(n_set_apart)


def _is_prose(words: list[str]) -> bool:
    n_alphabetic = sum(word.strip(":.").isalpha() for word in words)
    return n_alphabetic >= len(words) / 2 and words[0] != NUMBERING


def _finish_table(table: Grid, width: int) -> Grid:
    """Record which decimal mark a table uses, and refuse rows that are too wide or that sum up the others."""
    table.check_width(width)
    table = replace(table, decimal_comma=_uses_decimal_comma(table))
    if _ends_with_summary(table):
        place = table.place(len(table) - 1)
        raise SamewiseError(f"{place}: this looks like a row of totals or means; remove it")
    return table


def _uses_decimal_comma(table: Grid) -> bool:
    """Return whether more of the sampled cells have a decimal comma than a decimal point."""
    spread_rows = np.linspace(0, len(table) - 1, DECIMAL_SAMPLE_ROWS, dtype=int)
    cells = []
    for index in np.unique(spread_rows).tolist():
        cells += table.row(index)[:DECIMAL_SAMPLE_COLUMNS]
    voters = [cell for cell in cells if len(cell) <= MAX_VOTING_CELL_LENGTH]
    n_commas = sum(COMMA_NUMBER.fullmatch(cell) is not None for cell in voters)
    n_points = sum(POINT_NUMBER.fullmatch(cell) is not None for cell in voters)
    return n_commas > n_points


def _ends_with_summary(table: Grid) -> bool:
    """Return whether the last row holds the totals or the means of the rows above it."""
    last_row = table.row(len(table) - 1)
    word = heading_key(last_row[0]).rstrip(":")
    if word not in TOTALS and word not in SUMMARIES:
        return False
    cells_above = table.column(0).texts()[:-1]
    if (cells_above == last_row[0]).any():  # A word that repeats is a name.
        return False

    numeric = [position for position, cell in enumerate(last_row) if is_number(cell)]
    if word in TOTALS:
        return bool(numeric) or len(last_row) == 1
    n_agreeing = sum(_ends_with_its(SUMMARIES[word], table.column(position)) for position in numeric)
    return len(table) > 2 and n_agreeing > len(numeric) / 2


def _ends_with_its(summary: Callable[[Floats], float], column: Column) -> bool:
    """Return whether a column's last number is the summary of the others, to the digits that a spreadsheet shows."""
    try:
        numbers = column.numbers()
    except SamewiseError:
        return False
    above = numbers[:-1]
    above = above[np.isfinite(above)]
    if len(above) == 0:
        return False

    tolerance = 0.0
    decimals = re.search(r"[.,](\d+)", column.values[-1].as_py())
    if decimals is not None:
        tolerance = 10.0 ** -len(decimals[1])
    return bool(np.isclose(summary(above), numbers[-1], atol=tolerance))


def refuse_units(table: Grid) -> None:
    """Refuse a first row that has text over the columns of numbers and over no others, as a row of units does."""
    if not table.header or table.unit != LINE or len(table) < 3:
        return
    n_units = 0
    for cell, value in zip_longest(table.row(0), _values_below(table, 0), fillvalue=""):
        if is_gap(cell) or heading_key(cell) in ("unit", "units"):
            continue
        starts_with_digit = re.match(r"\W*\d", cell) is not None
        if starts_with_digit or _holds_numbers(cell) or not is_number(value):
            return
        n_units += 1
    if n_units > 1:
        raise SamewiseError(f"{table.place(0)}: this looks like a row of units; remove it, or put them in the headings")


def without_row_numbers(table: Grid, columns: list[Column]) -> list[Column]:
    """Return the columns of a table, except any that only numbers its rows."""
    headings = table.header or [column.name for column in columns]
    others = []
    for heading, column in zip(headings, columns, strict=True):
        is_headed_as_index = ROW_NUMBER_HEADING.fullmatch(heading_key(heading)) is not None
        if not (is_headed_as_index and column.share(str.isdecimal) == 1):
            others.append(column)
    return others
