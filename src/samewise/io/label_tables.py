"""Finding which column of a label file holds the ids and which the identities, and reading them.

The user's own names for the columns come first, then the header, and last the look of the cells. A file may also have
no columns at all, but one name a line, such as "Ann Lee" or "Lee, Ann".
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from samewise.core.arrays import Texts
from samewise.core.command import option
from samewise.core.errors import SamewiseError
from samewise.core.ids import EXTENSION
from samewise.core.texts import find_heading, heading_key, listed, require_heading
from samewise.io.formats.column import Column
from samewise.io.formats.grid import Grid, joined, read_parts
from samewise.io.formats.registry import SheetChoice
from samewise.io.formats.text_cells import WHOLE_LINES
from samewise.io.headers import TOP_ROWS, find_column, find_table, is_pandas_header, without_row_numbers, without_titles
from samewise.io.label_matching import LabelFile


def _spellings(*words: str) -> tuple[str, ...]:
    """Return the words alone, and then with each ending that headings give them."""
    endings = ("", "s", "_id", "id", "_name", "name", "_path", "path")
    return tuple(word + ending for ending in endings for word in words)


ID_HEADINGS = (
    "id",
    "ids",
    *_spellings("utt", "utterance", "file", "path", "image", "img", "photo", "sample", "segment"),
)
IDENTITY_HEADINGS = (
    "identity",
    "identities",
    *_spellings("label", "speaker", "spk", "person", "subject", "class"),
    "pid",
    *_spellings("individual", "writer", "user", "client", "patient", "product"),
)
"""The usual headings of identities, in order of preference."""
VAGUE_HEADINGS = ("id", "name", "target", "y")
"""These head the identities only if their values repeat."""
OTHER_HEADING = re.compile(r"(cam(era)?|session|site|gender|sex|age|split|fold|partition)(_?id)?")
"""These show that a line is a header, but their columns hold neither ids nor identities."""
KNOWN_HEADINGS = frozenset({*ID_HEADINGS, *IDENTITY_HEADINGS, *VAGUE_HEADINGS})

HEADER_SEARCH_ROWS = 10
"""A label file's header must be among this many rows. Further down, a known word is more likely to be a label."""
MIN_DISTINCT_SHARE = 0.95
"""A column of ids has at least this share of distinct values. It is below 1 to allow for lines written twice."""
MIN_REGULAR_SHARE = 0.8
"""A file is a table if more than this share of its lines have the same width. Names vary more in their parts."""
N_LINES_COMPARED = 1000
"""A first line is compared with so many lines to see if it is the odd one out. It is a cap on the time taken."""
NAME_DELIMITERS = (" ", ",")
"""The delimiters that may also stand inside a person's name."""


@dataclass(frozen=True)
class LabelLayout:
    """Where a label file has its ids and its identities.

    Attributes
    ----------
    top : Grid
        The file's first rows of data.
    id : int or None
        The position of the ids, if there are any.
    identity : int
        The position of the identities.
    is_guess : bool
        Whether the cells alone leave a doubt that the ids are ids.
    """

    top: Grid
    id: int | None
    identity: int
    is_guess: bool = False


def read_label_table(path: Path, columns: Sequence[str], keep: Sequence[str], sheet: SheetChoice) -> LabelFile:
    """Read a table of labels, a part at a time. `read_labels` explains the arguments."""
    parts = read_parts(path, sheet=sheet)
    top = _take_top(parts)
    layout = _find_layout(top, columns, path)
    if layout is not None:
        return _gather(layout, parts, keep)

    # Each line is one name. Any delimiters are part of the names, so start again without cutting at them.
    has_comma_on_each_line = top.delimiter == "," and top.widths.min() > 1
    if top.delimiter and (top.widths.max() > 1 or next(parts, None) is not None):
        parts = read_parts(path, WHOLE_LINES)
        top = _take_top(parts)
    names = _below_lone_heading(top)
    # A name has a space after its comma. If no line has, the commas separate columns after all.
    if has_comma_on_each_line and names.column(0).share(re.compile(r",\S").search) == 1:
        raise _unclear_error(names)
    return _gather(LabelLayout(names, id=None, identity=0), parts, keep)


def _take_top(parts: Iterator[Grid]) -> Grid:
    """Take the first two parts of a file. The first alone may be one line, since it ends at the last quotation mark."""
    return joined(islice(parts, 2))


def _find_layout(top: Grid, columns: Sequence[str], path: Path) -> LabelLayout | None:
    """Return the layout of a label file, or None if each line is one name."""
    if columns:
        return _layout_as_named(top, columns)
    layout = _layout_from_header(top)
    if layout is not None:
        return layout
    return _layout_from_cells(without_titles(top), path)


def _has_known_headings(keys: set[str], delimiter: str) -> bool:
    """Return whether a line of several cells has the usual headings of a label file."""
    if len(keys) < 2:
        return False
    known = {key for key in keys if key in KNOWN_HEADINGS or OTHER_HEADING.fullmatch(key)}
    if len(known) != 1:
        return bool(known)
    # One known word is not enough between spaces, where it may be part of a name such as "Subject 1".
    # Nor is "y", which may be a flag.
    return delimiter != " " and known != {"y"}


def _is_unlike_labels(row: list[str], below: list[str]) -> bool:
    """Return whether a line without known headings is a header, which it is only as pandas writes one."""
    if any(map(EXTENSION.search, row)):  # A blank beside the name of a file is a missing label.
        return False
    return len(row) > 1 and is_pandas_header(row, below, str.isdecimal)


def _layout_as_named(top: Grid, columns: Sequence[str]) -> LabelLayout:
    """Return the layout that the user gave, by headings or by positions."""
    named_keys = {heading_key(name) for name in columns if not name.isdecimal()}
    if named_keys:
        table = find_table(top, named_keys.issubset, _is_unlike_labels)
        headings = table.headings
    else:
        table = _find_label_table(top)
        headings = table.positions
    positions = [require_heading(headings, name, top.source) for name in columns]
    id_position = positions[0] if len(positions) == 2 else None
    return LabelLayout(table, id_position, identity=positions[-1])


def _find_label_table(top: Grid) -> Grid:
    return find_table(top, lambda keys: _has_known_headings(keys, top.delimiter), _is_unlike_labels)


def _layout_from_header(top: Grid) -> LabelLayout | None:
    """Return the layout that the header shows, or None if there is no header."""
    if not _may_have_header(top):
        return None
    table = _find_label_table(top)
    if not table.header:
        return None

    columns = table.columns()
    data_columns = without_row_numbers(table, columns)
    identities = _find_identity_column(table, data_columns)
    others = [column for column in data_columns if column is not identities]
    ids = _find_id_column(table, others)
    if ids is None:
        ids = _find_index_of_ids([column for column in columns if column not in data_columns])
    id_position = None if ids is None else columns.index(ids)
    return LabelLayout(table, id_position, columns.index(identities))


def _may_have_header(top: Grid) -> bool:
    """Return whether it is worth looking for a header. `find_table` would refuse names that differ in their parts."""
    if top.header:
        return True
    first_rows = [top.row(index) for index in range(min(len(top), HEADER_SEARCH_ROWS))]
    for row in first_rows:
        if _has_known_headings({heading_key(cell) for cell in row}, top.delimiter):
            return True
    return _is_unlike_labels(first_rows[0], first_rows[-1])


def _find_identity_column(table: Grid, columns: list[Column]) -> Column:
    """Return the column with a usual heading of identities, or else the only one that can hold them."""
    repeating = []
    for column in columns:
        if _repeats(column) and not OTHER_HEADING.fullmatch(heading_key(column.name)):
            repeating.append(column)

    found = find_column(columns, IDENTITY_HEADINGS, table.source)
    if found is None:
        found = find_column(repeating, VAGUE_HEADINGS, table.source)
    if found is None and len(columns) == 1:
        found = columns[0]
    if found is None and len(columns) == 2 and len(repeating) == 1:
        found = repeating[0]
    if found is None:
        raise _unclear_error(table)

    rivals = [column for column in repeating if heading_key(column.name) in IDENTITY_HEADINGS]
    if heading_key(found.name) != "identity" and not _group_rows_alike(rivals):
        raise _unclear_error(table)
    return found


def _find_id_column(table: Grid, columns: list[Column]) -> Column | None:
    """Return the column with a usual heading of ids, or else one of paths, or else the only one that never repeats."""
    distinct = [column for column in columns if not _repeats(column)]
    for candidates in (distinct, columns):
        found = find_column(candidates, ID_HEADINGS, table.source)
        if found is not None:
            return found
    for column in distinct:
        if _holds_paths(column):
            return column
    if len(distinct) > 1:
        raise _unclear_error(table)
    return distinct[0] if distinct else None


def _find_index_of_ids(index_columns: list[Column]) -> Column | None:
    """Return an index whose numbers are ids. One that only counts the lines names nothing."""
    for column in index_columns:
        numbers = column.numbers()
        counts_lines = numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
        if not counts_lines:
            return column
    return None


def _layout_from_cells(top: Grid, path: Path) -> LabelLayout | None:
    """Return the layout of a file without a header, or None if each line is one name."""
    max_width = top.widths.max()
    if max_width == 1:
        return None
    if "utt2spk" in path.name:  # Kaldi's file of utterances and their speakers.
        return LabelLayout(top, id=0, identity=1)

    usual_width = int(np.median(top.widths))
    if usual_width == max_width == 2:
        has_title = top.widths[0] == 1
        table = top.below(1) if has_title else top
        id_position = _find_ids_among_two(table)
        if id_position is not None:
            is_guess = not _are_surely_ids(table, id_position)
            return LabelLayout(table, id_position, 1 - id_position, is_guess)
    if _may_be_one_name_a_line(top, usual_width):
        return None
    raise _unclear_error(top)


def _find_ids_among_two(table: Grid) -> int | None:
    """Return the position of the ids, which never repeat, or None if the two columns may be the parts of a name."""
    first, second = table.columns()
    first_repeats = _repeats(first)
    second_repeats = _repeats(second)
    if _holds_paths(second) and not second_repeats and (first_repeats or not _holds_paths(first)):
        return 1
    if not first_repeats:
        if second_repeats or _holds_paths(first) or table.delimiter != " ":
            return 0
        return None

    may_be_surnames = table.delimiter in NAME_DELIMITERS and not _holds_digits(second)
    first_varies = len(set(first.sample)) > 1
    if first_varies and not second_repeats and not may_be_surnames:
        return 1
    return None


def _are_surely_ids(table: Grid, id_position: int) -> bool:
    """Return whether the cells leave no doubt about which of two columns holds the ids."""
    ids = table.column(id_position)
    identities = table.column(1 - id_position)
    if _holds_paths(ids):
        return True
    if not _repeats(identities):  # With one line for each identity, either column may be the ids.
        return _holds_digits(ids) and not _holds_digits(identities)
    if table.delimiter not in NAME_DELIMITERS:
        return True
    return any(map(_has_digit, ids.sample + identities.sample))  # In "Ann Lee", neither part is an id.


def _may_be_one_name_a_line(top: Grid, usual_width: int) -> bool:
    """Return whether the cells may be the parts of names. Those have no digits, and vary in number."""
    columns = top.columns()[:usual_width]
    has_codes = any(_holds_digits(column) or _holds_paths(column) for column in columns)
    is_regular = np.mean(top.widths == usual_width) > MIN_REGULAR_SHARE
    n_varying = sum(len(set(column.sample)) > 1 for column in columns)
    if has_codes and is_regular and n_varying > 1:
        return False
    if top.delimiter == " ":
        return True
    if top.delimiter == "," and top.widths.min() <= 2:
        return True
    return bool(top.delimiter) and usual_width == 1


def _below_lone_heading(top: Grid) -> Grid:
    """Return a single column of names, without its heading and any titles above that."""
    n_rows = min(len(top), TOP_ROWS)
    keys = [heading_key(top.row(index)[0].strip("#,;\t ")) for index in range(n_rows)]
    for index in range(min(n_rows - 1, HEADER_SEARCH_ROWS)):
        key = keys[index]
        follows_empty_line = top.lines[index] > index + 1
        may_be_heading = index == 0 or follows_empty_line or key == "identity"
        if may_be_heading and key in IDENTITY_HEADINGS and keys.count(key) == 1:
            return top.below(index + 1)
    if keys[0] in ID_HEADINGS and len(top) > 2 and not _repeats(top.column(0)):
        raise SamewiseError(
            f'{top.source}: its one column, "{top.row(0)[0]}", holds ids and no identities; '
            'add a column "identity", or give this one that heading'
        )
    return without_titles(top)


def _unclear_error(table: Grid) -> SamewiseError:
    first_line = listed(table.header or table.row(0))
    return SamewiseError(
        f"{table.source}: cannot tell which column holds the identities in {first_line}; "
        f"give {option('label_columns')} the columns of id and identity, or just the identity's, by heading or "
        'position from 1. Or add the header "id,identity", or "identity" if each line is one name'
    )


def _group_rows_alike(columns: list[Column]) -> bool:
    """Return whether all the columns split the rows into the same groups, as a person's number and name do."""
    texts = [column.texts().tolist() for column in columns]
    n_combinations = len(set(zip(*texts, strict=True)))
    return all(len(set(cells)) == n_combinations for cells in texts)


def _repeats(column: Column) -> bool:
    return len(column.values.unique()) < MIN_DISTINCT_SHARE * len(column)


def _holds_paths(column: Column) -> bool:
    return column.share(_is_path) > 0.5


def _is_path(cell: str) -> bool:
    return "/" in cell or "\\" in cell or EXTENSION.search(cell) is not None


def _holds_digits(column: Column) -> bool:
    return column.share(_has_digit) > 0.5


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _gather(layout: LabelLayout, later_parts: Iterable[Grid], keep: Sequence[str]) -> LabelFile:
    """Read the ids, the identities and the kept columns from the top of the file and from each later part."""
    top = layout.top
    width = len(top.headings)
    kept_positions = {}
    for name in keep:
        position = find_heading(top.header or (), [name], top.source)
        if position is not None:
            kept_positions[name] = position

    identity_parts = []
    id_parts = []
    kept_parts: dict[str, list[Texts]] = {name: [] for name in kept_positions}
    interned: dict[str, str] = {}  # Equal identities share one string across the parts, which saves memory.
    for part in chain([top], later_parts):
        part.check_width(width)
        part.check_reaches(layout.identity)
        labels = part.column(layout.identity, "identity").labels().tolist()
        shared_labels = list(map(interned.setdefault, labels, labels))
        identity_parts.append(np.array(shared_labels, object))
        if layout.id is not None:
            id_parts.append(part.column(layout.id, "id").names())
        for name, position in kept_positions.items():
            kept_parts[name].append(part.column(position, name).texts())

    identities = np.concatenate(identity_parts)
    ids = np.concatenate(id_parts) if id_parts else None
    return LabelFile(
        identities=identities,
        ids=ids,
        source=top.source,
        may_have_header=not top.header and _starts_oddly(identities, ids),
        columns={name: np.concatenate(pieces) for name, pieces in kept_parts.items()},
        error_if_unconfirmed=_unclear_error(top) if layout.is_guess else None,
    )


def _starts_oddly(identities: Texts, ids: Texts | None) -> bool:
    """Return whether the first identity never recurs, and its line has a vague heading or is the odd one out."""
    if len(identities) < 3 or (identities[1:] == identities[0]).any():
        return False
    if heading_key(identities[0]) in VAGUE_HEADINGS or _is_first_cell_odd(identities):
        return True
    return ids is not None and _is_first_cell_odd(ids)


def _is_first_cell_odd(cells: Texts) -> bool:
    """Return whether the first cell differs from all the others in having a digit, or in being a whole number."""
    for test in (_has_digit, str.isdecimal):
        first_outcome = test(cells[0])
        if all(test(cell) != first_outcome for cell in cells[1:N_LINES_COMPARED]):
            return True
    return False
