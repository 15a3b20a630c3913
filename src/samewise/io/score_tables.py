"""Finding which columns of a score file hold the scores, the labels, the identities and the ids."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from samewise.core.arrays import Bools, Floats
from samewise.core.command import option
from samewise.core.diagnostics import warn
from samewise.core.errors import SamewiseError
from samewise.core.texts import NO_VALUE, find_heading, heading_key, is_number, listed, require_heading
from samewise.io.formats.column import Column
from samewise.io.formats.grid import LINE, Grid, read_grid
from samewise.io.formats.registry import SheetChoice
from samewise.io.headers import counts_columns, find_table, without_row_numbers
from samewise.io.pair_columns import LABEL_HEADINGS, OUTCOME_HEADING, Sides, find_sides
from samewise.io.pair_labels import is_label, label_key

LLR_HEADINGS = ("llr", "log_likelihood_ratio")
SCORE_HEADINGS = ("score", "scores", "similarity", "distance", *LLR_HEADINGS)
"""The usual headings of scores, in order of preference."""
IDENTITY_HEADING_PAIRS = [
    ("identity_a", "identity_b"),
    ("claimed_id", "real_id"),
    ("bio_ref_subject_id", "probe_subject_id"),
    ("bio_ref_reference_id", "probe_reference_id"),
    ("reference_subject_id", "probe_subject_id"),
]
ATTACK_HEADINGS = ("probe_attack_type", "attack_type")
NO_ATTACK = [*NO_VALUE, "-", "none", "nan", "bonafide", "bona_fide"]

MAX_SAMPLED_LABELS = 30
"""A column with more distinct values in its sample holds ids. The limit leaves room for many kinds of attack."""
MAX_LABELS_SEARCHED = 100
"""The user's label is sought among this many of a column's distinct values, which bounds the time taken."""
MIN_KNOWN_LABEL_SHARE = 0.75
"""A column holds labels from this share of known ones. It is below 1 so that an unknown label is named in an error."""
MIN_ROWS_TO_INFER_HEADER = 10
"""In a shorter file, it may be chance that only the first score is a whole number."""

# The positions in the formats of the bob toolkit, whose lines read "claimed [model] real probe score".
BOB_WIDTHS = (4, 5)
BOB_CLAIMED_IDENTITY = 0
BOB_MODEL_ID = -4  # With four columns, the claimed identity also names the model.
BOB_REAL_IDENTITY = -3
BOB_PROBE_ID = -2


class ScoreTable:
    """The columns of a score file, with the rules that find the role of each.

    Parameters
    ----------
    path : Path
        The file to read.
    sheet : str or None
        The sheet to read, in a workbook with several tables.
    named : sequence of str or None
        The columns that the user named, which help to find the header.

    Attributes
    ----------
    grid : Grid
        The rows of data.
    source : str
        What a message calls the file.
    columns : list of Column
        The columns, except any that only numbers the rows.
    """

    def __init__(self, path: Path, sheet: str | None, named: Sequence[str | None] = ()) -> None:
        known = {heading_key(name) for name in named if name and not name.isdigit()}
        known.update(SCORE_HEADINGS)
        grid = read_grid(path, SheetChoice(sheet))
        table = find_table(grid, lambda keys: not known.isdisjoint(keys), _is_unlike_scores)

        self.grid = _without_numbered_header(table)
        self.source = self.grid.source
        self._all_columns = self.grid.columns()
        self.columns = without_row_numbers(self.grid, self._all_columns) or self._all_columns

    def find_scores(
        self,
        score_column: str | None = None,
        label_column: str | None = None,
        usual_headings: Sequence[str] = SCORE_HEADINGS,
    ) -> Column:
        """Return the column of scores.

        It is found by its heading if possible. Otherwise it is the column with fractions, or else the last column of
        numbers that are not labels.
        """
        headed = self._find(usual_headings, score_column)
        if headed is not None:
            return headed

        labels = self.find_headed_labels(label_column)
        numeric = [column for column in self.columns if column is not labels and column.share(is_number) >= 0.5]
        unlike_labels = [column for column in numeric if column.share(is_label) < 1]
        candidates = unlike_labels or numeric
        with_fractions = [column for column in candidates if column.share(_is_fraction) > 0]
        if with_fractions:
            candidates = with_fractions
        elif len(self.columns) > 2 and self.columns[-1] in candidates:
            candidates = [self.columns[-1]]

        found = self._at_most_one(candidates, "scores", "score_column")
        if found is None:
            raise SamewiseError(f"{self.grid.place(0)}: no score among {listed(self.grid.row(0))}; give one a line")
        return found

    def read_numbers(self, scores: Column) -> Floats:
        """Return the scores, with NaN for a failure to compare.

        Samewise's own output marks such a pair with the decision "cannot tell". Its log-likelihood ratio of 0 is not
        a score.
        """
        numbers = np.require(scores.numbers(), requirements="W")
        decisions = self._find(["decision"])
        if decisions is None or not decisions.is_text:
            return numbers
        return np.where(decisions.texts() == "cannot tell", np.nan, numbers)

    def find_labels(self, scores: Column, label_column: str | None, same_label: str | None) -> Column | None:
        """Return the column of labels, or None if there is none.

        It is found by its heading if possible, and otherwise by its cells. In a table of two columns, it is the one
        beside the scores.
        """
        headed = self.find_headed_labels(label_column)
        if headed is not None:
            return headed

        taken = [scores, *(self.find_headed_ids() or ())]
        free = []
        for column in self.columns:
            if column not in taken and not OUTCOME_HEADING.search(heading_key(column.name)):
                free.append(column)
        candidates = _likely_label_columns(free, same_label)
        if not candidates and len(self.columns) == 2:
            candidates = free
        return self._at_most_one(candidates, "labels", "label_column")

    def find_identities(self, scores: Column) -> Sides | None:
        """Return the columns of claimed and real identities, found by their headings or by bob's layout."""
        for claimed_heading, real_heading in IDENTITY_HEADING_PAIRS:
            claimed = self._find([claimed_heading])
            real = self._find([real_heading])
            if claimed is not None and real is not None:
                return Sides(claimed, real)
        if self._has_bob_layout(scores):
            return Sides(self.columns[BOB_CLAIMED_IDENTITY], self.columns[BOB_REAL_IDENTITY])
        return None

    def find_ids_beside(self, scores: Column, identities: Sides) -> Sides | None:
        """Return the two columns of ids, in a table that has columns of identities."""
        if self._has_bob_layout(scores):
            return Sides(self.columns[BOB_MODEL_ID], self.columns[BOB_PROBE_ID])
        return self.find_ids(taken=[scores, *identities])

    def find_ids(self, taken: Sequence[Column]) -> Sides | None:
        """Return the two columns of ids: by their headings, or else as the only two that are not `taken`."""
        headed = self.find_headed_ids()
        if headed is not None and headed.a not in taken and headed.b not in taken:
            return headed
        free = [column for column in self.columns if column not in taken]
        if len(free) == 2:
            return Sides(free[0], free[1])
        return None

    def find_headed_ids(self) -> Sides | None:
        """Return the two columns of ids, if their headings show which they are."""
        return find_sides(self.columns, self.source)

    def find_headed_labels(self, label_column: str | None = None) -> Column | None:
        """Return the column of labels that the user named, or else any that has a usual heading."""
        return self._find(LABEL_HEADINGS, label_column)

    def read_attacks(self) -> Bools | None:
        """Return which rows are spoofing attacks, if the file gives their kind as bob's files do."""
        kinds = self._find(ATTACK_HEADINGS)
        if kinds is None:
            return None
        texts = kinds.texts()
        no_attack = [text for text in set(texts.tolist()) if text in NO_ATTACK or label_key(text) in NO_ATTACK]
        return ~np.isin(texts, no_attack)

    def _has_bob_layout(self, scores: Column) -> bool:
        """Return whether the lines read "claimed [model] real probe score", with no header and no labels."""
        if self.grid.header or len(self.columns) not in BOB_WIDTHS or scores is not self.columns[-1]:
            return False
        claimed = self.columns[BOB_CLAIMED_IDENTITY]
        real = self.columns[BOB_REAL_IDENTITY]
        others = [column for column in self.columns if column not in (claimed, real, scores)]
        has_labels = any(column.share(is_label) == 1 and len(set(column.sample)) == 2 for column in others)
        return not has_labels and claimed.equals_anywhere(real)

    def _find(self, usual_headings: Sequence[str], given: str | None = None) -> Column | None:
        """Return the column that the user gave, which must exist, or else any that has one of the usual headings."""
        headings = self.grid.headings
        if given:
            return self._all_columns[require_heading(headings, given, self.source)]
        position = find_heading(headings, usual_headings, self.source)
        if position is None:
            return None
        return self._all_columns[position]

    def _at_most_one(self, candidates: Sequence[Column], role: str, option_name: str) -> Column | None:
        """Return the only candidate for a role, or None. Of several, ask the user to choose one with an option."""
        if len(candidates) > 1:
            names = listed([column.name for column in candidates])
            raise SamewiseError(f"{self.source}: columns {names} could each be the {role}; give {option(option_name)}")
        return candidates[0] if candidates else None


def _is_fraction(cell: str) -> bool:
    return "." in label_key(cell)


def _likely_label_columns(columns: list[Column], same_label: str | None) -> list[Column]:
    """Return the columns of known labels, or those with the user's label. Failing that, return any with two values."""
    distinct_values = {}
    for column in columns:
        if len(set(column.sample)) <= MAX_SAMPLED_LABELS:
            distinct_values[column] = column.values.unique().to_pylist()

    labelled = []
    for column, values in distinct_values.items():
        if same_label is None:
            has_labels = column.share(is_label) >= MIN_KNOWN_LABEL_SHARE
        else:
            has_labels = label_key(same_label) in map(label_key, values[:MAX_LABELS_SEARCHED])
        if has_labels:
            labelled.append(column)

    varying = [column for column in labelled if len(distinct_values[column]) > 1]
    two_valued = [column for column, values in distinct_values.items() if len(values) == 2]
    return varying or labelled or two_valued


def _is_unlike_scores(row: list[str], below: list[str]) -> bool:
    """Return whether a line without known headings is a header, as it is if it has no score above the scores."""
    for cell in row:
        is_missing_score = cell != "" and cell in NO_VALUE
        if is_number(cell) or is_missing_score:
            return False
    return any(map(is_number, below))


def _without_numbered_header(table: Grid) -> Grid:
    """Drop the 0, 1, ... that pandas writes over unnamed columns.

    Such a line could be a label and a score. It is a header only if some column below it has no whole number.
    """
    if table.header or table.unit != LINE or len(table) < MIN_ROWS_TO_INFER_HEADER:
        return table
    first_row = table.row(0)
    if not counts_columns(first_row):
        return table

    below = table.below(1)
    has_index = first_row[0] == ""
    data_columns = below.columns()
    if has_index:
        data_columns = data_columns[1:]
    if all(column.share(str.isdecimal) > 0 for column in data_columns):
        return table

    if has_index:
        # The blank heading marks the index. The other columns still go by their positions from 1.
        positions = [str(position) for position in range(2, len(first_row) + 1)]
        return replace(below, header=("", *positions))
    warn(
        "first-score-taken-as-header",
        f"{table.place(0)}: {listed(first_row)} is taken as the header that pandas writes; if it is data, add a header",
    )
    return below
