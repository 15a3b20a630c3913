"""What is known of a pile before it is grouped: rows that are the same, and rows that differ."""

from itertools import combinations
from typing import Any

import numpy as np

from samewise.core.arrays import Bools, Ints
from samewise.core.errors import SamewiseError
from samewise.core.pairs import as_pairs
from samewise.core.sampling import components
from samewise.core.vectors import Vectors
from samewise.engine.linkage import Constraints


def checked_constraints(must_link: Any, cannot_link: Any, n_rows: int) -> Constraints:
    """Return a caller's pairs of row numbers as constraints, and refuse any that contradict each other."""
    constraints = Constraints(_pairs_or_none(must_link, n_rows), _pairs_or_none(cannot_link, n_rows))
    contradicts = are_linked(constraints.cannot_link, constraints.must_link, n_rows)
    if contradicts.any():
        first, second = constraints.cannot_link[contradicts.argmax()]
        raise SamewiseError(
            f"rows {first} and {second} are in `cannot_link`, but they are one row or `must_link` connects them"
        )
    return constraints


def among(constraints: Constraints, rows: Ints, n_rows: int) -> Constraints:
    """Return the constraints between some ascending rows, numbered by their places among those.

    Two rows stay linked even if their chain passes through a row that is left out.
    """
    labels = components(constraints.must_link, n_rows)[rows]
    _, first_of_label, label_codes = np.unique(labels, return_index=True, return_inverse=True)
    to_first = np.column_stack([first_of_label[label_codes], np.arange(len(rows))])
    must_link = to_first[to_first[:, 0] != to_first[:, 1]]
    is_kept = np.isin(constraints.cannot_link, rows).all(axis=1)
    return Constraints(must_link, np.searchsorted(rows, constraints.cannot_link[is_kept]))


def are_linked(pairs: Ints, links: Ints, n_rows: int) -> Bools:
    """Return which pairs a chain of links connects."""
    labels = components(links, n_rows)
    return labels[pairs[:, 0]] == labels[pairs[:, 1]]


def faces_in_one_photo(vectors: Vectors, rows: Ints) -> Ints:
    """Return the pairs of places in `rows` whose faces come from one photo. There are none for other samples."""
    pairs: list[tuple[int, int]] = []
    if "photo" in vectors.columns:
        places_by_photo: dict[str, list[int]] = {}
        for place, photo in enumerate(vectors.columns["photo"][rows].tolist()):
            places_by_photo.setdefault(photo, []).append(place)
        places_by_photo.pop("", None)
        for places in places_by_photo.values():
            pairs.extend(combinations(places, 2))
    return np.array(pairs, np.int64).reshape(-1, 2)


def _pairs_or_none(pairs: Any, n_rows: int) -> Ints:
    if pairs is None or len(pairs) == 0:
        return np.empty((0, 2), np.int64)
    return as_pairs(pairs, n_rows)
