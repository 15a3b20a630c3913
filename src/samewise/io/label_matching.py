"""How the identities of a label file are matched to vectors: by id if possible, and else in order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from samewise.core.arrays import Ints, Texts
from samewise.core.command import option
from samewise.core.diagnostics import note
from samewise.core.errors import SamewiseError
from samewise.core.ids import MISSING, match_names
from samewise.core.pairs import find_rows
from samewise.core.texts import MAX_QUOTED_LENGTH, heading_key
from samewise.core.vectors import Vectors

N_IDS_PROBED = 256
"""This many cells of a column are looked up to see whether it holds the ids. A majority of them decides."""
MAX_ROW_NUMBER_DIGITS = 11
"""No table has so many rows that their numbers are longer. A longer id is not even converted to an integer."""
ALL_LINES = slice(None)


@dataclass(frozen=True, eq=False)
class LabelFile:
    """The content of a label file.

    Attributes
    ----------
    identities : ndarray of str, shape (n,)
        The identity on each line.
    ids : ndarray of str, shape (n,), or None
        The id on each line, if the file has ids.
    source : str
        What a message calls the file.
    may_have_header : bool
        Whether the first line is unlike the others. It is then a header if there is one line more than vectors.
    columns : mapping of str to ndarray of str
        The further columns that were asked for, such as sessions.
    error_if_unconfirmed : SamewiseError or None
        It is set if the ids were told from the identities by a guess, and raised unless the vectors' ids confirm one.
    """

    identities: Texts
    ids: Texts | None
    source: str
    may_have_header: bool = False
    columns: Mapping[str, Texts] = field(default_factory=dict)
    error_if_unconfirmed: SamewiseError | None = None

    def attach(self, vectors: Vectors) -> Vectors:
        """Return the vectors with these identities, matched by id if both sides have ids, and otherwise in order."""
        if vectors.ids is None:
            vectors = replace(vectors, ids=self._find_ids_among_columns(vectors))
        if self.error_if_unconfirmed is not None:
            confirmed = self._confirmed_by(vectors)
            if confirmed is None:
                raise self.error_if_unconfirmed
            return confirmed.attach(vectors)
        if self.ids is not None and vectors.ids is not None:
            lines = self._find_lines(vectors.ids, vectors.source)
            return self._labelled(vectors, lines)
        return self._attach_in_order(vectors)

    def has_ids_in(self, cells: Sequence[str]) -> bool:
        """Return whether some cells of a column are mostly distinct, and mostly ids that this file labels."""
        if self.ids is None or len(set(cells)) <= len(cells) / 2:
            return False
        lines = match_names(cells, self.ids.tolist())
        n_found = sum(line != MISSING for line in lines.values())
        return n_found > len(lines) / 2

    def _find_ids_among_columns(self, vectors: Vectors) -> Texts | None:
        for cells in vectors.columns.values():
            if self.has_ids_in(cells[:N_IDS_PROBED].tolist()):
                return cells
        return None

    def _confirmed_by(self, vectors: Vectors) -> "LabelFile | None":
        """Return this file with whichever of its two columns holds the vectors' ids as its ids, or None."""
        assert self.ids is not None
        if vectors.ids is None:
            return None
        probed_ids = vectors.ids[:N_IDS_PROBED].tolist()
        swapped = replace(self, ids=self.identities, identities=self.ids)
        for candidate in (self, swapped):
            if candidate.has_ids_in(probed_ids):
                return replace(candidate, error_if_unconfirmed=None)
        return None

    def _attach_in_order(self, vectors: Vectors) -> Vectors:
        """Give the nth vector the identity on the nth line, and the id too if the file has ids."""
        n_labels = len(self.identities)
        if self.may_have_header and n_labels == len(vectors) + 1:
            note(
                "first-label-taken-as-header",
                f'{self.source}: the first line, with "{self.identities[0]}", is taken as a header',
            )
            return self._without_first_line().attach(vectors)
        if n_labels != len(vectors):
            raise self._count_error(vectors)
        if self.ids is not None:
            self._refuse_shuffled_row_numbers(self.ids, vectors.source)
            vectors = replace(vectors, ids=self.ids)
        return self._labelled(vectors, ALL_LINES)

    def _without_first_line(self) -> "LabelFile":
        ids = None if self.ids is None else self.ids[1:]
        return LabelFile(self.identities[1:], ids, self.source)

    def _count_error(self, vectors: Vectors) -> SamewiseError:
        message = (
            f"{self.source}: {len(self.identities):,} labels, but {vectors.source} has {len(vectors):,} "
            f"vectors; give {option('labels')} one identity a line, in the vectors' order"
        )
        if len(self.identities) > len(vectors):
            first_label = self.identities[0][:MAX_QUOTED_LENGTH]
            message += f'. If "{first_label}" is a title or a header, remove it'
        return SamewiseError(message)

    def _refuse_shuffled_row_numbers(self, ids: Texts, vector_source: str) -> None:
        """Refuse ids that are a permutation of 0, 1, 2, ..., since they may or may not refer to the vectors' rows."""
        if not all(name.isdecimal() and len(name) <= MAX_ROW_NUMBER_DIGITS for name in ids):
            return
        numbers = np.array([int(name) for name in ids])
        rows = np.arange(len(ids))
        if not np.array_equal(numbers, rows) and np.array_equal(np.sort(numbers), rows):
            raise SamewiseError(
                f"{self.source}: its ids are the row numbers of {vector_source} in another order. If they name the "
                f"rows, sort the file by them; if its lines are in the vectors' order, give {option('label_columns')} "
                "just the column of identities"
            )

    def _find_lines(self, vector_ids: Texts, vector_source: str) -> slice | Ints:
        """Return the line of this file that labels each vector."""
        assert self.ids is not None
        if np.array_equal(vector_ids, self.ids):
            return ALL_LINES

        # A line that is merely repeated does no harm, unlike an id with two identities. So keep one of each.
        contents = zip(self.ids, self.identities, *self.columns.values(), strict=True)
        line_of_content = {content: line for line, content in enumerate(contents)}
        distinct_lines = np.array(list(line_of_content.values()))

        def describe_row(row: int) -> str:
            return f"{vector_source}, row {row} (counting from 0) has no identity"

        # `find_rows` looks ids up among vectors, so the lines pose as vectors of width 0.
        no_features = np.empty((len(distinct_lines), 0))
        lines_as_vectors = Vectors(no_features, self.ids[distinct_lines], source=self.source)
        try:
            found = find_rows(vector_ids, lines_as_vectors, describe_row)
        except SamewiseError as error:
            raise SamewiseError(str(error).replace("no vector in", "no line of", 1)) from None
        return distinct_lines[found]

    def _labelled(self, vectors: Vectors, lines: slice | Ints) -> Vectors:
        """Give each vector the identity and the further columns on its line. The vectors' own columns take priority."""
        own_keys = {heading_key(name) for name in vectors.columns}
        columns = dict(vectors.columns)
        for name, cells in self.columns.items():
            if heading_key(name) not in own_keys:
                columns[name] = cells[lines]
        return replace(vectors, identities=self.identities[lines], columns=columns)
