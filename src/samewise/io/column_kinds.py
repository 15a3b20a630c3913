"""What a column's cells and heading show it to hold: numbers, categories, vectors, or a label that passes for a number.

A label that is taken for a feature ruins a model without any sign. So the checks here refuse a doubtful column, and
say how to give it a role.
"""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from samewise.core.command import option
from samewise.core.diagnostics import note
from samewise.core.errors import SamewiseError
from samewise.core.texts import BEYOND_LIMIT, NO_VALUE, heading_key, is_gap, is_number, listed
from samewise.io.formats.column import Column
from samewise.io.formats.vector_cells import is_number_type, storage
from samewise.io.headers import snake_case_key
from samewise.io.sources import TableSource

LABEL_WORDS = (
    "ids?|uid|pid|idx|index|key|row|unnamed|identity|labels?|class|category|target|y|name|person|subject|"
    "speaker|spk|utt|user|patient|writer|product|sku|fold|split|group|session|camera|cam|site"
)
LABEL_HEADING = re.compile(rf"(.*_)?({LABEL_WORDS})(_?(id|no|nr|num|number|code))?|(unnamed|index_level):?_\d+")
VECTOR_HEADING = re.compile(
    r"(.*_)?(emb(ed(ding)?)?|[xid]?vec(tor)?|feat(ure)?|descriptor|encoding|representation|template)s?(_.*)?"
)
UNIT_HEADING = re.compile(r"[\s_(\[]([cmkµ]?m|[mk]?g|ml|ms|k?hz|db|%|°c?)[)\]]?$")
"""A heading that ends in a unit, such as "mass (g)". Its column is a measurement, even if its numbers are whole."""
ENCODED = re.compile(r"^[\w+/=-]{200,}$|(\d\.\d+(e[-+]?\d+)?[\s,;]+-?){2}\d*\.\d")
"""Base64 or hexadecimal, or else a run of numbers inside other text, such as a printed dict."""
NUMBER_INSIDE = re.compile(r"(?<!\d:\d\d)[\s,;:|\[(]-?\d*\.\d+(e[-+]?\d+)?[\])]*$|^-?\d*\.\d+(e[-+]?\d+)?[\s,;|\])]")
"""A fraction at either end of other text, as a change of separator within a line leaves it. A time of day is none."""

MIN_NUMERIC_SHARE = 0.25
"""Text is numeric from this share of numbers. It is low, so that a column with bad cells is refused, not left out."""
MIN_EMBEDDING_WIDTH = 32
"""Networks seldom give fewer numbers. A shorter series, such as 13 MFCCs, may well have measurements beside it."""
MAX_SHARE_OUTSIDE_SERIES = 0.25
"""From this share of other columns, a table is a mix of measurements, and a column outside its series is not odd."""
MIN_COUNTED_ROWS = 10
"""A column must count up over this many rows to be a row number. Fewer rows may be in order by chance."""
MIN_STUCK_SHARE = 0.9
"""A wrong separator spoils nearly every row. A lower share would also refuse remarks that often end in a number."""
N_RARE_VALUES = 10
"""How many values are fetched from a column whose sampled cells are all missing. A few are enough to show its kind."""


def is_numeric(column: Column) -> bool:
    """Return whether a column holds one number a cell, either typed or as text."""
    if not column.is_text:
        return is_number_type(column.values.type) or pa.types.is_decimal(column.values.type)
    cells = _present_cells(column)
    if not cells:
        return False
    n_numbers = sum(map(is_number, cells))
    return n_numbers >= MIN_NUMERIC_SHARE * len(cells)


def holds_categories(column: Column) -> bool:
    """Return whether a column holds words, either as text or as a typed categorical."""
    arrow_type = column.values.type
    if pa.types.is_dictionary(arrow_type) and not is_number_type(arrow_type.value_type):
        return True
    return column.is_text and not column.is_list and not is_numeric(column)


def _present_cells(column: Column) -> list[str]:
    """Return a sample of the cells that are not missing, however rare those are."""
    cells = [cell for cell in column.sample if cell != "nan" and not is_gap(cell)]
    if cells or not column.is_text:
        return cells
    is_missing = pc.is_in(column.values, pa.array([*NO_VALUE, None]))
    is_beyond_limit = pc.match_substring_regex(column.values, f"^({BEYOND_LIMIT.pattern})$")
    is_present = pc.invert(pc.or_kleene(is_missing, is_beyond_limit))
    return column.values.filter(is_present)[:N_RARE_VALUES].to_pylist()


def check_for_labels(columns: Sequence[Column], source: TableSource) -> None:
    """Refuse a column of whole numbers that is named like a label."""
    for column in columns:
        if _holds_whole_numbers(column) and LABEL_HEADING.fullmatch(snake_case_key(column.name)):
            raise SamewiseError(
                f'{source}: column "{column.name}" looks like an id or label; {source.how_to_give_role}'
            )


def check_for_strays(columns: Sequence[Column], source: TableSource) -> None:
    """Refuse a column of numbers that does not belong with the other features, and name any that may not.

    A column is suspect if its numbers are whole, or if it stands outside a numbered series of columns.
    """
    whole = {column for column in columns if _holds_whole_numbers(column)}
    outside = set(_outside_the_series(columns))
    suspects = whole | outside
    is_embedding = len(columns) - len(outside) >= MIN_EMBEDDING_WIDTH
    are_whole_numbers_usual = len(whole) > len(columns) / 2

    doubtful = []
    for column in columns:
        if column not in suspects or not _may_vary(column) or _has_unit(column):
            continue
        if column in whole and _counts_up(column):
            raise _stray_error(column, "counts up from row to row, as a row number or a label does", source)
        if column in outside and (column in whole or is_embedding):
            raise _stray_error(column, "is no part of the numbered series beside it", source)
        if whole == {column} and _is_unheaded_edge(column, columns):
            reason = "has no heading, and is the only one of whole numbers, as a label would be"
            raise _stray_error(column, reason, source)
        if column in outside or not are_whole_numbers_usual:
            doubtful.append(column.name)
    if doubtful:
        note(
            "doubtful-feature-columns",
            f"{source}: the features include {listed(doubtful)}; leave out any that is no measurement",
        )


def _stray_error(column: Column, reason: str, source: TableSource) -> SamewiseError:
    return SamewiseError(f'{source}: column "{column.name}" {reason}; {source.how_to_give_role}')


def _is_unheaded_edge(column: Column, columns: Sequence[Column]) -> bool:
    """Return whether a column is the first or the last of three or more that go only by their positions."""
    if len(columns) < 3 or column not in (columns[0], columns[-1]):
        return False
    return all(other.name.isdecimal() for other in columns)


def _holds_whole_numbers(column: Column) -> bool:
    cells = _present_cells(column)
    return bool(cells) and all(map(_is_whole, cells))


def _is_whole(cell: str) -> bool:
    try:
        return float(cell.replace(",", ".")).is_integer()
    except ValueError:
        return False


def _longest_series(columns: Sequence[Column]) -> list[Column]:
    """Return the largest set of columns whose headings differ only in a final number, such as f0, f1 and f2."""
    by_stem: dict[str, list[Column]] = {}
    for column in columns:
        name = column.name.rstrip("])")
        if name[-1:].isdigit():
            stem = name.rstrip("0123456789")
            by_stem.setdefault(stem, []).append(column)
    return max(by_stem.values(), key=len, default=[])


def _outside_the_series(columns: Sequence[Column]) -> list[Column]:
    """Return the columns that stand beside a numbered series, if they are few."""
    series = set(_longest_series(columns))
    outside = [column for column in columns if column not in series]
    if len(outside) < MAX_SHARE_OUTSIDE_SERIES * len(columns):
        return outside
    return []


def _has_unit(column: Column) -> bool:
    return UNIT_HEADING.search(column.name.lower()) is not None


def _may_vary(column: Column) -> bool:
    """Return whether a column may hold several values, as a label must.

    A network's output that is always 0.0 is whole too, and is harmless. A column of typed integers is no such output,
    even if its first rows agree.
    """
    return len(set(_present_cells(column))) > 1 or pa.types.is_integer(column.values.type)


def _counts_up(column: Column) -> bool:
    """Return whether a column starts at 0 or 1 and rises in steps of 1. A sorted measurement does not."""
    try:
        numbers = column.numbers()
    except SamewiseError:
        return False
    if len(numbers) < MIN_COUNTED_ROWS or numbers[0] not in (0, 1):
        return False
    if numbers[-1] < numbers[0] + 2:  # With a single step, it may be a flag by which the table is sorted.
        return False
    steps = np.diff(numbers)
    return bool(np.isin(steps, (0, 1)).all())


def choose_vector_column(lists: Sequence[Column], numbers: Sequence[Column], source: TableSource) -> Column | None:
    """Return the column of lists that holds the vectors, or None if the columns of numbers hold them.

    A list holds the vectors if it is named so, or has more numbers than there are such columns. Any other list is
    taken for a box or the like, but only if most of the columns of numbers have numbered headings.
    """
    if not lists:
        return None
    candidates = [column for column in lists if column.list_width > len(numbers) or _is_named_as_vectors(column)]
    if candidates and len(lists) > 1:
        names = listed([column.name for column in lists])
        raise SamewiseError(f"{source}: {names} hold vectors; {source.how_to_choose_features}")
    if candidates:
        return candidates[0]

    n_numbered = sum(column.name[-1:].isdigit() for column in numbers)
    if n_numbered > len(numbers) / 2:
        return None
    advice = source.how_to_choose_features
    if not source.is_frame:
        advice += f", or give {option('ignore_column')}"
    raise SamewiseError(
        f'{source}: the features may be the vectors in "{lists[0].name}" or the {len(numbers):,} columns of '
        f"numbers beside it; {advice}"
    )


def refuse_lost_vectors(left_out: Sequence[Column], features: Sequence[Column], source: TableSource) -> None:
    """Refuse to leave out a column that looks like the vectors, or like a part of them.

    If the `features` are a numbered series, they are a vector themselves. Bytes and structures beside them are then
    taken for something else, such as thumbnails, unless their heading says otherwise.
    """
    series_length = len(_longest_series(features))
    is_series = series_length > 1 and series_length > len(features) / 2
    for column in left_out:
        if column.is_list:
            continue
        if _is_encoded(column) and (_is_named_as_vectors(column) or not is_series):
            problem = "may hold vectors, in a form that is not read; save them as lists of numbers"
        elif is_series and _has_numbers_stuck_to_text(column):
            problem = f'has numbers stuck to other text, as in "{column.sample[0][:60]}"; use one separator throughout'
        else:
            continue
        raise SamewiseError(f'{source}: column "{column.name}" {problem}, or else {source.how_to_leave_out}')


def _has_numbers_stuck_to_text(column: Column) -> bool:
    """Return whether nearly all cells start or end with a fraction, and most of them differ, as measurements do."""
    if not column.is_text or column.share(NUMBER_INSIDE.search) <= MIN_STUCK_SHARE:
        return False
    return len(set(column.sample)) > len(column.sample) / 2


def may_hold_vectors(column: Column) -> bool:
    """Return whether a column's cells or its heading suggest vectors in a form that is not read."""
    if _is_encoded(column):
        return True
    return column.is_text and bool(column.sample) and _is_named_as_vectors(column)


def _is_encoded(column: Column) -> bool:
    """Return whether a column holds bytes, structures, or text such as base64, in which vectors could be packed."""
    arrow_type = storage(column.values).type
    if pa.types.is_nested(arrow_type):
        holds_floats = re.search("float|double", str(arrow_type)) is not None
        return holds_floats or _is_named_as_vectors(column)
    if "binary" in str(arrow_type):
        # Bytes that are not mere text print with escapes.
        return column.share(lambda cell: "\\x" in cell) > 0.5
    return column.is_text and column.share(ENCODED.search) > 0.5


def _is_named_as_vectors(column: Column) -> bool:
    return VECTOR_HEADING.fullmatch(heading_key(column.name)) is not None
