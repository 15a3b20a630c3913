"""One column of a table, read as text, as numbers or as vectors.

Arrow does the conversions. Its errors do not say which row is at fault, so this module finds the row and names it.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import SupportsInt

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from samewise.core.arrays import Floats, Texts
from samewise.core.diagnostics import warn
from samewise.core.errors import SamewiseError
from samewise.core.ids import WHOLE_FLOAT
from samewise.core.labels import as_texts
from samewise.core.texts import BEYOND_LIMIT, NO_VALUE, listed
from samewise.io.formats import vector_cells
from samewise.io.formats.vector_cells import LIST_TYPES, is_vector_text, storage

SAMPLED_CELLS = 256
"""What a column holds is guessed from so many cells. More would be surer, but a table may have thousands of columns."""
SAMPLED_RUNS = 8
"""The cells are taken in this many runs, spread over the column, since Arrow's `take` would first join all chunks."""
VECTOR_PROBE_CELLS = 8
"""If none of the first so many sampled cells is a vector, the others are not tried. That keeps wide tables quick."""
OVERLAP_ROWS = 100_000
"""Two columns are searched for a common value only this far, so that the time does not grow with the table."""
COLUMNS_PER_COPY = 16
"""Columns are copied into a row-major matrix so many at a time. One at a time would miss the cache on each value."""

SHEET_ERRORS = ("#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!")
"""What a spreadsheet shows for a formula that failed."""
ROUNDED_ID = re.compile(r"[1-9][.,](\d{1,5}E\+[1-9]\d|\d{1,16}e\+(1[5-9]|[2-9]\d))")
"""How Excel saves a whole number of twelve digits or more to CSV, and how one over 2**53 is read from a workbook.
Either way, different ids become one."""
NO_VECTOR = (*NO_VALUE, "[]", "nan", "NaN", None)
"""What a cell of text holds if its sample has no vector."""
UNICODE_MINUS = "\u2212"
SEVERAL_IN_A_CELL = "the cell holds several vectors; give each a row of its own"


@dataclass(frozen=True, eq=False)
class Column:
    """The cells of one column, with what is needed to name a bad one.

    Attributes
    ----------
    name : str
        The column's heading, or its position if it has none.
    values : pyarrow.ChunkedArray
        The cells, of any Arrow type.
    place : callable
        Takes a row number and says where that row is, as in "pairs.csv, line 14".
    decimal_comma : bool
        Whether numbers in text are written as 0,5.
    is_untyped : bool
        Whether the column is from a text file, in which the number 7.0 cannot be told from the text "7.0".
    """

    name: str
    values: pa.ChunkedArray
    place: Callable[[int], str]
    decimal_comma: bool = False
    is_untyped: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def error(self, row: SupportsInt, problem: str) -> SamewiseError:
        """Return an error that names one cell and its problem."""
        return SamewiseError(f'{self.place(int(row))}, column "{self.name}": {problem}')

    @property
    def is_text(self) -> bool:
        """Whether the cells are stored as strings."""
        arrow_type = self.values.type
        return pa.types.is_string(arrow_type) or pa.types.is_large_string(arrow_type)

    @cached_property
    def is_list(self) -> bool:
        """Whether the cells hold whole vectors. For text, at least half of the sampled cells must."""
        if not self.is_text:
            return vector_cells.holds_lists_of_numbers(self.values)
        if not any(is_vector_text(cell) for cell in self.sample[:VECTOR_PROBE_CELLS]):
            return False
        return self.share(is_vector_text) >= 0.5

    @property
    def list_width(self) -> int:
        """How many numbers the first filled cell holds."""
        if not self.sample:
            return 0
        return vector_cells.count_numbers(self.sample[0])

    @cached_property
    def sample(self) -> list[str]:
        """Some filled cells from all over the column, as text, from which to guess what it holds."""
        cells = _spread_runs(self.values).to_pylist()
        return [str(cell) for cell in cells if cell not in (None, "")]

    def share(self, test: Callable[[str], object]) -> float:
        """Return the share of the sampled cells that pass a test. It is 0 if none is filled."""
        if not self.sample:
            return 0.0
        n_passed = sum(1 for cell in self.sample if test(cell))
        return n_passed / len(self.sample)

    def equals_anywhere(self, other: "Column") -> bool:
        """Return whether some row has the same value in both columns."""
        is_equal = pc.equal(self.values, other.values)
        return bool(pc.any(is_equal).as_py())

    def overlaps(self, other: "Column") -> bool:
        """Return whether any value is in both columns, as far as their first rows show."""
        other_values = other.values[:OVERLAP_ROWS].unique()
        is_shared = pc.is_in(self.values[:OVERLAP_ROWS], other_values)
        return bool(pc.any(is_shared).as_py())

    def texts(self) -> Texts:
        """Return each cell as text, with "" for a missing one.

        Equal cells share one string, so a label costs only 8 bytes a row.
        """
        try:
            texts = _shared_strings(_dictionary_encoded(self.values))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, UnicodeDecodeError) as error:
            raise self.error(0, f"cannot read {self.values.type} values as text") from error
        if self.is_untyped and self._holds_whole_floats():
            whole_numbers = pc.replace_substring_regex(self.values, r"\.0$", "")
            return Column(self.name, whole_numbers, self.place).texts()
        return texts

    def _holds_whole_floats(self) -> bool:
        """Whether every filled cell is like "7.0", which is how pandas writes whole numbers in a column with a gap."""
        if self.share(WHOLE_FLOAT.fullmatch) < 1:
            return False
        is_whole_or_empty = pc.match_substring_regex(self.values, f"^({WHOLE_FLOAT.pattern})?$")
        return pc.all(is_whole_or_empty).as_py()

    def names(self) -> Texts:
        """Return the `labels`, after checking that every row has one."""
        texts = self.labels()
        is_empty = texts == ""
        if is_empty.any():
            raise self.error(is_empty.argmax(), "the cell is empty; fill it in, or remove a row of titles or units")
        return texts

    def labels(self) -> Texts:
        """Return the cells as ids or identities, with "" for a row that has none.

        Such text tells rows apart, so a cell is refused if rounding or a failed formula may have made it like others.
        """
        texts = self.texts()
        if self.is_text:
            self._refuse_rounded_ids(texts)
            self._refuse_formula_errors(texts)
        elif pa.types.is_floating(self.values.type):
            self._refuse_inexact_floats(texts)
        return texts

    def _refuse_rounded_ids(self, texts: Texts) -> None:
        for cell in self.sample:
            if ROUNDED_ID.fullmatch(cell):
                row = (texts == cell).argmax()
                problem = f'"{cell}" is a long number that a spreadsheet has rounded; save the column as text'
                raise self.error(row, problem)

    def _refuse_formula_errors(self, texts: Texts) -> None:
        row = _first_true(pc.is_in(self.values, pa.array(SHEET_ERRORS)))
        if row is not None:
            raise self.error(row, f'"{texts[row]}" is the error of a formula, and no name; correct it')

    def _refuse_inexact_floats(self, texts: Texts) -> None:
        """Refuse a float so large that not every whole number near it can be stored."""
        numbers = self.numbers()
        n_significant_bits = np.finfo(numbers.dtype).nmant + 1
        is_inexact = np.abs(numbers) > 2.0**n_significant_bits
        if is_inexact.any():
            row = is_inexact.argmax()
            problem = f"{texts[row]} is too long for a float, and may have lost digits"
            raise self.error(row, f"{problem}; store the column as text or as integers")

    def numbers(self) -> Floats:
        """Return the cells as numbers, with NaN for a missing one. Floats keep their type, and all else is float64."""
        if self.is_text:
            return self._parsed_numbers()
        float_type = self.values.type
        if not pa.types.is_floating(float_type):
            float_type = pa.float64()
        try:
            return self.values.cast(float_type, safe=False).to_numpy()
        except pa.ArrowException as error:
            raise self.error(0, f"cannot read {self.values.type} values as numbers") from error

    def _parsed_numbers(self) -> Floats:
        """Parse a column of text. Most are clean, so the cells are tidied only if a first attempt fails."""
        cells = self.values
        if self.decimal_comma:
            # Beside decimal commas a point would mark thousands, so a cell that has one is made to fail.
            cells = pc.replace_substring(cells, ".", "?")
            cells = pc.replace_substring(cells, ",", ".")
        numbers = _try_parse(cells)
        if numbers is not None:
            return numbers

        cells = pc.replace_substring(cells, UNICODE_MINUS, "-")
        cells = pc.utf8_trim_whitespace(cells)
        is_missing = pc.is_in(cells, pa.array(NO_VALUE))
        cells = pc.if_else(is_missing, None, cells)
        numbers = _try_parse(cells)
        if numbers is not None:
            return numbers

        row = _first_unparsable(cells)
        quoted_cell = listed([self.values[row].as_py()])
        example = "-1234,5" if self.decimal_comma else "-1234.5"
        raise self.error(row, f"{quoted_cell} is not a plain number such as {example}; correct it")


def _spread_runs(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return all the cells of a short column, or evenly spaced runs of those of a long one."""
    if len(cells) <= SAMPLED_CELLS:
        return cells
    run_length = SAMPLED_CELLS // SAMPLED_RUNS
    starts = np.linspace(0, len(cells) - run_length, SAMPLED_RUNS, dtype=int)
    chunks = []
    for start in starts.tolist():
        chunks += cells.slice(start, run_length).chunks
    return pa.chunked_array(chunks)


def _dictionary_encoded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the cells as codes into a list of their distinct values, so that a long value is never repeated."""
    if pa.types.is_dictionary(cells.type):
        return cells
    if isinstance(cells.type, pa.BaseExtensionType) or cells.type == pa.float16():
        cells = pa.chunked_array([as_texts(cells).tolist()], pa.large_string())
    return pc.dictionary_encode(cells)


def _shared_strings(encoded: pa.ChunkedArray) -> Texts:
    """Turn dictionary-encoded cells into an array of objects, in which equal cells are one Python string."""
    texts = np.empty(len(encoded), object)
    dictionary = None
    start = 0
    for chunk in encoded.chunks:
        if dictionary is None or not chunk.dictionary.equals(dictionary):
            dictionary = chunk.dictionary
            # A missing cell gets the code -1, which picks this last entry.
            text_of_code = np.append(as_texts(dictionary), "")
        codes = chunk.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        texts[start : start + len(chunk)] = text_of_code[codes]
        start += len(chunk)
    return texts


def _first_true(flags: pa.ChunkedArray) -> int | None:
    """Return the first row whose flag is set, or None."""
    row = pc.index(flags, True).as_py()
    return row if row >= 0 else None


def _try_parse(cells: pa.ChunkedArray) -> Floats | None:
    """Return text cells as float64, or None if any of them is not a number."""
    try:
        return cells.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def _first_unparsable(cells: pa.ChunkedArray) -> int:
    """Find the first cell that is not a number, by bisection. There must be one."""
    low = 0
    high = len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        if _try_parse(cells[low:middle]) is None:
            high = middle
        else:
            low = middle
    return low


def as_features(columns: Sequence[Column], leave_out: str = "drop the column", for_model: bool = False) -> Floats:
    """Return columns of numbers, or one column of vectors, as a matrix.

    Parameters
    ----------
    columns : sequence of Column
        The features, each with n rows.
    leave_out : str
        How the user can leave a column out, for use in messages.
    for_model : bool
        Whether a model will read the rows. It calls a row unusable if it is not finite, so none is refused here.

    Returns
    -------
    ndarray of shape (n, d)
        The vectors. In columns of numbers, a missing cell is always allowed, and becomes NaN.
    """
    if len(columns) == 1 and columns[0].is_list:
        if for_model:
            return _vectors_with_gaps(columns[0])
        return _finite_vectors(columns[0])
    matrix = _side_by_side(columns)
    if not for_model:
        _refuse_infinity(matrix, columns, leave_out)
    return matrix


def _side_by_side(columns: Sequence[Column]) -> Floats:
    """Return columns of numbers as a matrix. It is float32 if they all are floats that fit in that."""
    fits_float32 = all(column.values.type in (pa.float16(), pa.float32()) for column in columns)
    dtype = np.float32 if fits_float32 else np.float64
    matrix = np.empty((len(columns[0]), len(columns)), dtype)
    for start in range(0, len(columns), COLUMNS_PER_COPY):
        batch = slice(start, start + COLUMNS_PER_COPY)
        matrix[:, batch] = np.array([_measurements(column) for column in columns[batch]]).T
    return matrix


def _refuse_infinity(matrix: Floats, columns: Sequence[Column], leave_out: str) -> None:
    is_infinite = np.isinf(matrix)
    if not is_infinite.any():
        return
    row, index = divmod(int(is_infinite.argmax()), len(columns))
    column = columns[index]
    cell = column.values[row].as_py()
    raise column.error(row, f'"{cell}" is not a finite number; correct it, empty the cell, or {leave_out}')


def _measurements(column: Column) -> Floats:
    """Return a column's numbers. A value beyond a detection limit, such as "<0.5", is not known and so is missing."""
    try:
        return column.numbers()
    except SamewiseError:
        if not column.is_text:
            raise
    trimmed = pc.utf8_trim_whitespace(column.values)
    is_beyond_limit = pc.match_substring_regex(trimmed, f"^({BEYOND_LIMIT.pattern})$")
    known_cells = pc.if_else(is_beyond_limit, None, column.values)
    numbers = replace(column, values=known_cells).numbers()
    warn(
        "beyond-detection-limit",
        f'in column "{column.name}", cells beyond a detection limit count as missing, so the model does not know that '
        "they are low or high; to tell it, put a number there, such as half the lower limit",
    )
    return numbers


def _finite_vectors(column: Column) -> Floats:
    """Return a column of vectors as a matrix, after checking that every value is finite."""
    matrix = _stack_vectors(column)
    is_finite = np.isfinite(matrix)
    if not is_finite.all():
        row, index = divmod(int(is_finite.argmin()), matrix.shape[1])
        raise column.error(row, f"value {index} is NaN, infinite or missing; fill it in or remove the row")
    return matrix


def _vectors_with_gaps(column: Column) -> Floats:
    """Return a column of vectors as a matrix, with a row of NaN for each cell that has no vector."""
    if column.is_text:
        is_filled = pc.invert(pc.is_in(column.values, pa.array(NO_VECTOR)))
    else:
        lengths = pc.list_value_length(storage(column.values))
        is_filled = pc.greater(lengths, 0).fill_null(False)
    filled_rows = np.flatnonzero(is_filled.to_numpy())
    if len(filled_rows) in (0, len(column)):  # With no vector at all there is no width, so this gives an error.
        return _stack_vectors(column)

    filled_column = Column(column.name, column.values.filter(is_filled), lambda row: column.place(filled_rows[row]))
    vectors = _stack_vectors(filled_column)
    matrix = np.full((len(column), vectors.shape[1]), np.nan, vectors.dtype)
    matrix[filled_rows] = vectors
    return matrix


def _stack_vectors(column: Column) -> Floats:
    """Return a column of vectors of one width as a matrix.

    A cell may be nested, as in shape (1, d, 1), provided that only one of its axes is longer than 1.
    """
    if column.is_text:
        _refuse_misprinted_vectors(column)
        values = vector_cells.split_printed_vectors(column.values)
    else:
        values = storage(column.values)

    # Each pass removes one level of nesting, until `values` holds the numbers of all rows in a single run.
    values_per_row = 1
    cell_shape = []
    while isinstance(values.type, LIST_TYPES):
        length = _common_length(values, column, lists_per_row=values_per_row)
        cell_shape.append(length)
        values_per_row *= length
        values = storage(pc.list_flatten(values))

    # A tensor is stored as one flat list, and its type has the true shape.
    tensor_shape = getattr(column.values.type, "shape", ())
    if _has_several_long_axes(cell_shape) or _has_several_long_axes(tensor_shape):
        raise column.error(0, SEVERAL_IN_A_CELL)
    flat_column = Column(column.name, values, lambda index: column.place(index // values_per_row))
    return flat_column.numbers().reshape(len(column), -1)


def _refuse_misprinted_vectors(column: Column) -> None:
    """Refuse text that holds only part of a vector, or more than one."""
    row = _first_true(pc.match_substring_regex(column.values, vector_cells.CUT_SHORT))
    if row is not None:
        raise column.error(row, 'the vector was cut short with "..." when it was printed; save it again from .tolist()')
    row = _first_true(pc.match_substring_regex(column.values, vector_cells.SEVERAL_VECTORS))
    if row is not None:
        raise column.error(row, SEVERAL_IN_A_CELL)


def _common_length(lists: pa.ChunkedArray, column: Column, lists_per_row: int) -> int:
    """Return the length that all the lists share, or name the row of `column` whose list is empty or differs."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    is_wrong = (lengths != lengths[0]) | (lengths == 0)
    if not is_wrong.any():
        return int(lengths[0])

    index = int(is_wrong.argmax())
    contents = "vectors" if isinstance(lists.type.value_type, LIST_TYPES) else "values"
    problem = f"it has {lengths[index]} {contents}"
    if index > 0:
        problem += f", but the first has {lengths[0]}"
    raise column.error(index // lists_per_row, f"{problem}; correct or remove the row")


def _has_several_long_axes(shape: Sequence[int]) -> bool:
    n_long_axes = sum(length > 1 for length in shape)
    return n_long_axes > 1
