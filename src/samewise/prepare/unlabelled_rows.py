"""Leaving out the rows whose identity is one name for many, since they would make false same pairs.

A placeholder, such as -1 or "unknown", is recognised by its name. A catch-all may have any name, and is recognised by
its vectors, which are as unlike each other as strangers' are.
"""

import re
from dataclasses import dataclass, replace

import numpy as np

from samewise.core.arrays import Floats, Ints
from samewise.core.diagnostics import note, warn
from samewise.core.errors import SamewiseError
from samewise.core.placeholders import UNLABELLED, are_placeholders
from samewise.core.rows import Rows
from samewise.core.texts import listed
from samewise.prepare.examples import Examples
from samewise.prepare.leaving_out import without_rows

DOUBTFUL_NAME = re.compile(r"0+|99+|-\d+|\W+|na|x|noise|background|default|anonymous|guest")
"""Each of these may be a placeholder, and is also a fair name for one identity."""

MIN_IDENTITIES = 3
"""With fewer identities, there are too few others for a catch-all to stand out from."""
MAX_IDENTITIES_SEARCHED = 20_000
"""A catch-all that is large enough to matter is among the largest identities, so only those are searched."""
MAX_SUSPECTS = 3
MAX_OTHERS_MEASURED = 24
"""The spread is measured for up to 3 suspects by size, 3 by name, and 24 other identities. Each costs a pass over the
labels and a scattered read, so these limits trade thoroughness against time."""
MIN_ROWS_MEASURED = 8
MAX_ROWS_MEASURED = 64
"""A suspect's spread is too uncertain with fewer rows, and more rows would only take longer to read."""

MIN_WIDE_SPREAD = 0.7
"""Strangers have a spread of 1, since they vary as much as all the data does. This allows for measuring on few rows."""

# How far an identity must stand out. These are judgements. Lower values would throw real identities away, and higher
# ones would keep catch-alls.
SUSPECT_SIZE_OVER_MEDIAN = 2.5
CATCH_ALL_SIZE_OVER_SECOND_LARGEST = 3
CATCH_ALL_SPREAD_OVER_USUAL = 2
USUAL_SPREAD_QUANTILE = 0.75


def without_unlabelled(examples: Examples) -> Examples:
    """Leave out the rows whose identity is a placeholder. If all are, labelled pairs can still serve."""
    identities = examples.given_identities
    if identities is None:
        return examples
    is_placeholder = are_placeholders(identities.names.tolist())
    if not is_placeholder.any():
        return examples

    source = examples.vectors.source
    placeholder_names = identities.names[is_placeholder].tolist()
    if is_placeholder.all():
        has_labelled_pairs = examples.pairs is not None and not examples.same_is_implied
        if not has_labelled_pairs:
            placeholders = listed(placeholder_names)
            raise SamewiseError(f"{source}: every identity is {placeholders}, which means no label; label the vectors")
        return replace(examples, given_identities=None)

    is_unlabelled = is_placeholder[identities.codes]
    n_unlabelled = is_unlabelled[: examples.n_samples].sum()
    # `fit` may still learn from these rows, so the note speaks only of the rates.
    note(
        "placeholder-rows-left-out",
        f"{source}: {n_unlabelled:,} vectors have no label{_mention_names(placeholder_names)}. They count in no rate.",
    )
    return without_rows(examples, is_unlabelled)


def without_catch_alls(examples: Examples, sample: Floats) -> Examples:
    """Leave out each identity whose vectors are as unlike each other as those of `sample`, which is some rows."""
    identities = examples.given_identities
    if identities is None or len(identities.names) < MIN_IDENTITIES:
        return examples
    codes = identities.codes[: examples.n_samples]
    catch_alls = _find_catch_alls(examples.vectors.features, codes, identities.names.tolist(), sample)
    if not catch_alls:
        return examples

    is_dropped = np.isin(identities.codes, catch_alls)
    n_dropped = is_dropped[: examples.n_samples].sum()
    names = listed(identities.names[catch_alls].tolist())
    warn(
        "catch-all-identity",
        f"{examples.vectors.source}: the {n_dropped:,} vectors of the identity {names} are as unlike "
        "each other as strangers' are, so they are taken as unlabelled and left out",
        anonymous_text="an identity whose vectors were as unlike each other as strangers' was left out",
    )
    return without_rows(examples, is_dropped)


def _mention_names(placeholders: list[str]) -> str:
    """Return a clause that quotes the placeholders, or an empty text if the identities were merely missing."""
    if placeholders == [UNLABELLED]:
        return ""
    return f", since their identity is {listed(placeholders)}"


def _find_catch_alls(rows: Rows, codes: Ints, names: list[str], sample: Floats) -> list[int]:
    """Return the codes of the catch-alls, in ascending order."""
    sizes = np.bincount(codes, minlength=len(names))
    by_descending_size = np.argsort(-sizes, kind="stable")[:MAX_IDENTITIES_SEARCHED]
    candidates = [code for code in by_descending_size.tolist() if sizes[code] > 1]
    suspects = _choose_suspects(candidates, sizes, names)
    if not suspects:
        return []

    meter = _SpreadMeter(rows, codes, _column_variances(sample))
    spread_of_suspect = {code: meter.spread(code) for code in suspects}
    wide_suspects = [code for code in sorted(suspects) if spread_of_suspect[code] > MIN_WIDE_SPREAD]
    if not wide_suspects:
        return []

    # In poor vectors every identity is wide. So a catch-all must also stand out, by its spread or by its name and size.
    usual_spread = _usual_spread(meter, candidates, suspects)
    second_largest_size = np.sort(sizes)[-2]
    catch_alls = []
    for code in wide_suspects:
        is_far_wider = spread_of_suspect[code] > CATCH_ALL_SPREAD_OVER_USUAL * usual_spread
        is_far_larger = sizes[code] >= CATCH_ALL_SIZE_OVER_SECOND_LARGEST * second_largest_size
        if is_far_wider or (is_far_larger and _is_doubtful(names[code])):
            catch_alls.append(code)
    return catch_alls


def _choose_suspects(candidates: list[int], sizes: Ints, names: list[str]) -> set[int]:
    """Return the candidates that are unusually large or oddly named. They must be in descending order of size.

    Up to a tenth of real identities are as wide as strangers, so only one that is odd in another way is suspected.
    """
    if not candidates:
        return set()
    min_size = SUSPECT_SIZE_OVER_MEDIAN * np.median(sizes[candidates])
    oversized = [code for code in candidates[:MAX_SUSPECTS] if sizes[code] >= min_size]
    oddly_named = [code for code in candidates if _is_odd_name(names[code], names)]
    suspects = oversized + oddly_named[:MAX_SUSPECTS]
    return {code for code in suspects if sizes[code] >= MIN_ROWS_MEASURED}


def _is_doubtful(name: str) -> bool:
    return DOUBTFUL_NAME.fullmatch(name.casefold()) is not None


def _is_odd_name(name: str, all_names: list[str]) -> bool:
    """Return whether a name is doubtful, and is neither a number nor one character in a set of single characters."""
    if not _is_doubtful(name) or name.lstrip("-").isdecimal():
        return False
    is_one_of_an_alphabet = len(name) == 1 and all(len(other) == 1 for other in all_names)
    return not is_one_of_an_alphabet


@dataclass(frozen=True, eq=False)
class _SpreadMeter:
    """Measures how much the (n, d) rows of one identity vary, given the (d,) variances of all the data."""

    rows: Rows
    codes: Ints
    overall_variances: Floats

    def spread(self, code: int) -> float:
        """Return the mean over the columns of (the identity's variance / the overall variance)."""
        own_rows = np.flatnonzero(self.codes == code)
        step = len(own_rows) // MAX_ROWS_MEASURED + 1
        variances = _column_variances(self.rows[own_rows[::step]])
        overall = self.overall_variances
        is_comparable = (overall > 0) & np.isfinite(overall) & np.isfinite(variances)
        if not is_comparable.any():
            return 0.0
        return float(np.mean(variances[is_comparable] / overall[is_comparable]))


def _usual_spread(meter: _SpreadMeter, candidates: list[int], suspects: set[int]) -> float:
    """Return the upper quartile of the spreads of some unsuspected identities of all sizes, or infinity if none is."""
    step = len(candidates) // MAX_OTHERS_MEASURED + 1
    spreads = [meter.spread(code) for code in candidates[::step] if code not in suspects]
    if not spreads:
        return np.inf
    return float(np.quantile(spreads, USUAL_SPREAD_QUANTILE))


def _column_variances(rows: Floats) -> Floats:
    """Return the unbiased variance of each column's known cells, or NaN if it has fewer than two."""
    with np.errstate(all="ignore"):
        known_cells = np.ma.masked_invalid(rows.astype(np.float64))
        return known_cells.var(axis=0, ddof=1).filled(np.nan)
