"""Noticing, as samples are enrolled, that one matches another identity or does not fit its own."""

from collections.abc import Iterable
from pathlib import PurePosixPath

import numpy as np

from samewise.core.arrays import Bools, Floats, Ints
from samewise.core.diagnostics import note, warn
from samewise.core.errors import SamewiseError
from samewise.core.texts import listed
from samewise.engine.all_pairs import AllPairs
from samewise.identification.gallery_review import misfits
from samewise.identification.gallery_store.records import StoredSamples
from samewise.identification.gallery_store.tables import Transaction
from samewise.identification.ranking import best_identities
from samewise.identification.search_rates import DEFAULT_FPIR
from samewise.identification.search_threshold import verification_threshold
from samewise.model.model import Model

MAX_SAMPLES_COMPARED = 2_000
"""A new sample is compared with only so many of the latest, or else enrolling would slow as the gallery grows."""
MAX_IDENTITIES_CHECKED = 20
MAX_OWN_SAMPLES = 50
"""Whether samples fit their own identity is checked for so many identities, on so many of the latest samples of each.
A larger enrolment is a labelled data set, in which a few poor fits are to be expected, and `misfiled` lists them."""
MAX_LOOKALIKES_NAMED = 5


class EnrolmentCheck:
    """The findings about one enrolment. It also keeps the latest samples mapped, for the next enrolment to use.

    Parameters
    ----------
    file : Transaction
        The gallery, before the new samples are stored.
    model : Model
        Its model. If that has no threshold yet, only exact copies are noticed.
    previous : EnrolmentCheck or None
        The check of the last enrolment. It is used only if nothing else has changed the gallery since.
    """

    def __init__(self, file: Transaction, model: Model, previous: "EnrolmentCheck | None") -> None:
        self._model = model
        self.edition = ""
        self.latest: tuple[Floats, Ints] | None = None
        if previous is not None and previous.edition == file.edition():
            self.latest = previous.latest
        self._couples: list[tuple[int, int]] = []
        self._lookalikes: list[tuple[str, str]] = []
        self._misfits: list[str] = []

    def add_exact_copy(self, identity: int, other_identity: int) -> None:
        """Record that a new sample of one identity has the very vector of a sample of another."""
        self._couples.append((identity, other_identity))

    def compare(self, file: Transaction, numbers: list[int]) -> None:
        """Compare the samples with these numbers, which have just been stored, with the others."""
        new = file.samples_numbered(numbers, self._model.width)
        if len(new) > 0 and self._model.threshold is not None:
            self._find_lookalikes(file, new)
            self._find_misfits(file, new)
        names = file.names({identity for couple in self._couples for identity in couple})
        self._lookalikes = [(names[own], names[other]) for own, other in self._couples]
        self.edition = file.edition()

    def report(self) -> None:
        """Warn of whatever was found."""
        _warn_of_lookalikes(self._lookalikes)
        if self._misfits:
            warn(
                "enrolled-misfit",
                f"a sample of {listed(self._misfits)} does not match the others of that name. It is enrolled all the "
                "same; a review of the gallery lists such samples",
            )
        if self.latest is not None and len(self.latest[1]) == MAX_SAMPLES_COMPARED:
            note(
                "lookalike-check-limited",
                f"Only the latest {MAX_SAMPLES_COMPARED:,} samples were checked for lookalikes; "
                "to check all, identify first.",
            )

    def _find_lookalikes(self, file: Transaction, new: StoredSamples) -> None:
        scorer = self._model.scorer
        new_embedded = scorer.embed(new.features)
        if self.latest is None:
            latest = file.latest_named(self._model.width, MAX_SAMPLES_COMPARED)
            embedded = self._model.guarded_scorer.embed(latest.features)[:, :-1]
            identities = latest.identities
        else:
            embedded = np.concatenate([self.latest[0], new_embedded])[-MAX_SAMPLES_COMPARED:]
            identities = np.concatenate([self.latest[1], new.identities])[-MAX_SAMPLES_COMPARED:]
        self.latest = embedded, identities

        distinct, codes = np.unique(identities, return_inverse=True)
        table = AllPairs(scorer.head.crossed, new_embedded, embedded.__getitem__, len(embedded), MAX_SAMPLES_COMPARED)
        # The best identity is usually the sample's own, so two are sought.
        rows, scores = best_identities(table, codes, k=min(2, len(distinct)))
        # FPIR <= samples * FMR, so this is the threshold of a search at the default FPIR, by the held-out scores.
        search_threshold = self._model.decision_rule.tail_against(1).predicted_threshold(DEFAULT_FPIR / len(embedded))
        threshold = max(search_threshold, verification_threshold(self._model, 1))
        found = identities[rows]
        new_rows, ranks = np.nonzero((scores >= np.float64(threshold)) & (found != new.identities[:, None]))
        self._couples.extend(zip(new.identities[new_rows].tolist(), found[new_rows, ranks].tolist(), strict=True))

    def _find_misfits(self, file: Transaction, new: StoredSamples) -> None:
        identities = np.unique(new.identities).tolist()
        if len(identities) > MAX_IDENTITIES_CHECKED:
            return
        numbers = [number for identity in identities for number in file.latest_of(identity, MAX_OWN_SAMPLES)]
        samples = file.samples_numbered(numbers, self._model.width)
        _, is_misfit = misfits(self._model, samples)
        is_new_misfit = is_misfit & np.isin(samples.numbers, new.numbers)
        for identity in identities:
            _refuse_folder_of_strangers(file, samples, np.flatnonzero(samples.identities == identity), is_new_misfit)
        self._misfits = list(file.names(samples.identities[is_new_misfit].tolist()).values())


def _refuse_folder_of_strangers(file: Transaction, samples: StoredSamples, rows: Ints, is_misfit: Bools) -> None:
    """Refuse a name whose photos lie in several inner folders and mostly differ. Those folders are the identities."""
    inner_folders = {PurePosixPath(samples.ids[row] or "").parent for row in rows[is_misfit[rows]].tolist()}
    is_nested = len(inner_folders) > 1 and all(len(folder.parts) > 1 for folder in inner_folders)
    if is_nested and is_misfit[rows].mean() > 0.5:
        (name,) = file.names(samples.identities[rows[:1]].tolist()).values()
        raise SamewiseError(
            f'the samples of "{name}" lie in several folders and do not match each other, so none was enrolled. If '
            f'each of those folders is an identity, enrol the folder "{name}" by itself'
        )


def _warn_of_lookalikes(lookalikes: Iterable[tuple[str, str]]) -> None:
    """Give one warning that names the first few lookalikes. Two identities count once, in either order."""
    first_of_each_pair: dict[frozenset[str], tuple[str, str]] = {}
    for lookalike in lookalikes:
        first_of_each_pair.setdefault(frozenset(lookalike), lookalike)
    distinct = list(first_of_each_pair.values())
    if not distinct:
        return
    clauses = [f'a sample of "{own}" matches "{other}"' for own, other in distinct[:MAX_LOOKALIKES_NAMED]]
    if len(distinct) > MAX_LOOKALIKES_NAMED:
        clauses.append(f"and {len(distinct) - MAX_LOOKALIKES_NAMED:,} more")
    warn(
        "enrolled-lookalike",
        f"{'; '.join(clauses)}. It is enrolled all the same; if they are one identity, merge the names",
    )
