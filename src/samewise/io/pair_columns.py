"""Finding the header of a pair list, and which of its columns hold the two ids, the labels and the folds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from samewise.core.command import option
from samewise.core.errors import SamewiseError
from samewise.core.texts import heading_key, is_number, listed, require_heading
from samewise.io.formats.column import Column
from samewise.io.formats.grid import Grid
from samewise.io.headers import POINT_NUMBER, TOP_ROWS, find_column, find_table, is_pandas_header
from samewise.io.pair_labels import is_count, is_label, label_key, surely_labels_pairs

SIDE_HEADINGS = [
    ("a", "b"),
    ("left", "right"),
    ("first", "second"),
    ("enrol", "test"),
    ("enroll", "test"),
    ("reference", "probe"),
    ("modelid", "segmentid"),
    ("ltable_id", "rtable_id"),
    ("enrollment", "test"),
    ("bio_ref_template_id", "probe_template_id"),
]
"""The usual headings of a pair's two ids, in order of preference."""
TWIN_ENDINGS = [("1", "2"), ("_a", "_b"), ("_x", "_y"), ("_l", "_r"), ("_left", "_right")]
SAMPLE_STEMS = ("id", "img", "image", "file", "path", "name", "utt")
"""The stems of twin headings that usually name samples, in order of preference."""
NON_SAMPLE_STEM = re.compile(
    r"identity|subject|person|speaker|label|class|score|cam|gender|sex|age|fold|quality|num|^[fxy]_?$"
)
"""Twin headings with such a stem give facts about the two samples, and not their ids."""

LABEL_HEADINGS = (
    *("same", "is_same", "issame", "label", "target", "targettype", "genuine", "truth", "labels"),
    *("match", "duplicate", "mated", "is_match", "is_duplicate", "is_mated", "is_target"),
    *("is_genuine", "same_person", "same_identity", "same_speaker", "ground_truth", "y_true"),
)
"""The usual headings of pairs' labels, in order of preference."""
VAGUE_LABEL_HEADINGS = ("y", "gt", "class", "result", "answer")
"""These head the labels if the list has no other column that could."""
OUTCOME_HEADING = re.compile("decision|predict|pred$|accept|verdict|probability|fold")
"""Such a column is never guessed to be the truth. A system's own decisions would make it look perfect."""
KALDI_LABELS = ("target", "nontarget")


class Sides(NamedTuple):
    """Two columns that each say the same thing about one side of a pair, such as its id."""

    a: Column
    b: Column


@dataclass(frozen=True)
class PairColumns:
    """The columns of a pair list that have a role: the two ids, and any labels and folds."""

    a: Column
    b: Column
    labels: Column | None = None
    folds: Column | None = None

    def __contains__(self, column: Column) -> bool:
        return column in (self.a, self.b, self.labels, self.folds)


@dataclass(frozen=True)
class TwinHeadings:
    """Two headings that differ only as "qid1" and "qid2" do, or "left_id" and "right_id", and their positions."""

    stem: str
    position_a: int
    position_b: int

    @property
    def word(self) -> str:
        """The stem without an underscore at its end."""
        return self.stem.rstrip("_")


def find_pair_table(grid: Grid, named: Sequence[str], same_label: str | None) -> Grid:
    """Return the rows of a pair list, with their header if they have one. `named` are the columns the user gave."""
    is_header = partial(_is_unlike_pairs, grid=grid, same_label=same_label)
    named_keys = {heading_key(name) for name in named if not name.isdecimal()}
    if named_keys:
        return find_table(grid, named_keys.issubset, is_header)
    return find_table(grid, partial(_has_known_headings, delimiter=grid.delimiter), is_header)


def _has_known_headings(keys: set[str], delimiter: str) -> bool:
    """Return whether a line has the headings of a pair's two ids."""
    # The lines "1 a b" and "a b target" are pairs whose ids happen to be a and b.
    if any(map(is_number, keys)):
        return False
    if delimiter == " " and {"a", "b"} <= keys and not keys.isdisjoint(KALDI_LABELS):
        return False

    if any(a in keys and b in keys for a, b in SIDE_HEADINGS):
        return True
    has_label_heading = any(key in LABEL_HEADINGS and not is_label(key) for key in keys)
    return any(has_label_heading or twin.word in SAMPLE_STEMS for twin in _find_twins(sorted(keys)))


def _is_unlike_pairs(row: list[str], below: list[str], grid: Grid, same_label: str | None) -> bool:
    """Return whether a line without known headings is a header, as it is if it has no label above the labels."""
    if below and is_pandas_header(row, below, is_number):
        return True
    if any(is_number(cell) or cell in below for cell in row):
        return False
    if len(row) == 2:
        return _heads_two_line_pairs(row, below)

    if same_label is not None:
        # Only one of the labels is known, and the next row may not have it. So look further down.
        for position, cell in enumerate(row):
            top_cells = _top_cells(grid, position)
            if label_key(same_label) in map(label_key, top_cells):
                is_extra_value = top_cells.count(cell) == 1 and len(set(top_cells)) > 2
                return is_extra_value and not is_label(cell, same_label)

    has_label_below = False
    for cell, value in zip(row, below, strict=False):
        if is_label(value, same_label):
            has_label_below = True
            # "target" above "nontarget" is one more pair, but "target" above 1 is a heading.
            if is_label(cell, same_label) and not is_number(value):
                return False
    return has_label_below


def _top_cells(grid: Grid, position: int) -> list[str]:
    top_rows = [grid.row(index) for index in range(min(len(grid), TOP_ROWS))]
    return [row[position] for row in top_rows if len(row) > position]


def _heads_two_line_pairs(row: list[str], below: list[str]) -> bool:
    """Return whether a line of two words stands above a name and a label, and is not such a line itself."""
    if len(below) != 2:
        return False
    name, label = below
    if is_number(name) or not _is_two_line_label(label):
        return False
    return is_count(label) or not is_label(row[1])


def has_two_lines_a_pair(columns: list[Column], source: str) -> bool:
    """Return whether each line holds one name and a label, as in CALFW and CPLFW, and not two ids."""
    if len(columns) != 2 or find_sides(columns, source) is not None:
        return False
    names, labels = columns
    return names.share(is_number) == 0 and labels.share(_is_two_line_label) == 1


def _is_two_line_label(cell: str) -> bool:
    """Return whether a cell is a number or a known label. A single letter, such as "f", is more likely an id."""
    return is_count(cell) or (is_label(cell) and len(cell) > 1)


def find_sides(columns: Sequence[Column], source: str) -> Sides | None:
    """Return the two columns of ids, if their headings show which they are."""
    for heading_a, heading_b in SIDE_HEADINGS:
        a = find_column(columns, [heading_a], source)
        b = find_column(columns, [heading_b], source)
        if a is not None and b is not None:
            return Sides(a, b)

    twins = _find_twins([heading_key(column.name) for column in columns])
    # Columns with fractions are measurements.
    twins = [twin for twin in twins if columns[twin.position_a].share(POINT_NUMBER.fullmatch) == 0]
    best = _likeliest_ids(twins)
    if best is None:
        return None
    return Sides(columns[best.position_a], columns[best.position_b])


def _find_twins(keys: Sequence[str]) -> list[TwinHeadings]:
    """Return the twin headings that may name samples."""
    keys = [re.sub(r"^(left|right)_(.*)", r"\2_\1", key) for key in keys]  # "left_id" becomes "id_left".
    twins = []
    for ending_a, ending_b in TWIN_ENDINGS:
        for position, key in enumerate(keys):
            if not key.endswith(ending_a):
                continue
            stem = key.removesuffix(ending_a)
            if stem and stem + ending_b in keys and not NON_SAMPLE_STEM.search(stem):
                twins.append(TwinHeadings(stem, position, keys.index(stem + ending_b)))
    return twins


def _likeliest_ids(twins: list[TwinHeadings]) -> TwinHeadings | None:
    """Return the twins with a usual stem, or else the only ones whose stem ends in "id", or else the only ones."""
    for word in SAMPLE_STEMS:
        for twin in twins:
            if twin.word == word:
                return twin
    ending_in_id = [twin for twin in twins if twin.word.endswith("id")]
    candidates = ending_in_id or twins
    if len(candidates) == 1:
        return candidates[0]
    return None


def named_pair_columns(table: Grid, columns: list[Column], named: Sequence[str]) -> PairColumns:
    """Return the columns that the user named, by heading or by position, in the order of `PairColumns`."""
    are_positions = all(name.isdecimal() for name in named)
    headings = table.positions if are_positions else table.headings
    chosen = [columns[require_heading(headings, name, table.source)] for name in named]
    return PairColumns(*chosen)


def find_pair_columns(table: Grid, columns: list[Column], same_label: str | None) -> PairColumns:
    """Return the role of each column, from the headings where they tell, and otherwise from the cells.

    The *sides* are the two columns of ids. `same_label` is the value that means "same", if the user gave one.
    """
    labels = find_column(columns, LABEL_HEADINGS, table.source)
    folds = find_column(columns, ["fold", "folds"], table.source)
    sides = find_sides(columns, table.source)
    if sides is None:
        return _columns_by_count(table, columns, labels, folds, same_label)
    if labels is None:
        others = [column for column in columns if column not in sides]
        labels = _guess_label_column(others, same_label, table.source)
    return PairColumns(sides.a, sides.b, labels, folds)


def _guess_label_column(columns: list[Column], same_label: str | None, source: str) -> Column | None:
    """Return the column of labels among those beside the ids, none of which has a usual heading of labels."""
    candidates = [column for column in columns if not OUTCOME_HEADING.search(heading_key(column.name))]
    if same_label:
        labelled = [column for column in candidates if _label_share(column, same_label) > 0]
        return labelled[0] if len(labelled) == 1 else None

    if len(candidates) != 1 or _label_share(candidates[0], same_label) < 1:
        return None
    column = candidates[0]
    if heading_key(column.name) not in VAGUE_LABEL_HEADINGS and not surely_labels_pairs(column):
        raise _doubtful_labels_error(column, source)
    return column


def _doubtful_labels_error(column: Column, source: str) -> SamewiseError:
    return SamewiseError(
        f'{source}: cannot tell if column "{column.name}" says which pairs are the same; head it '
        f'"same", or name the columns of the two ids and of any labels with {option("pair_columns")}'
    )


def _columns_by_count(
    table: Grid, columns: list[Column], labels: Column | None, folds: Column | None, same_label: str | None
) -> PairColumns:
    """Give roles to ids without known headings: two columns are ids, a third holds labels, and a fourth folds."""
    rest = [column for column in columns if column is not folds]
    if len(rest) == 2 and labels is None:
        return PairColumns(rest[0], rest[1], folds=folds)
    if len(rest) == 4 and folds is None and rest[3] is not labels and rest[3].share(is_count) == 1:
        folds = rest.pop()
    if len(rest) != 3:
        raise SamewiseError(
            f"{table.place(0)}: expected two ids and a label or none, not {listed(table.row(0))}; "
            f'name the columns with {option("pair_columns")}, or give it the header "a,b,same"'
        )

    if labels is None:
        first, middle, last = rest
        # A tie goes to the last column, as in Kaldi's lists, and then to the first, as in VoxCeleb's.
        labels = max((last, first, middle), key=partial(_label_share, same_label=same_label))
        if OUTCOME_HEADING.search(heading_key(labels.name)):
            raise _doubtful_labels_error(labels, table.source)
    a, b = (column for column in rest if column is not labels)
    return PairColumns(a, b, labels, folds)


def _label_share(column: Column, same_label: str | None) -> float:
    return column.share(lambda cell: is_label(cell, same_label))
