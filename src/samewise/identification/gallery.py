"""A gallery: samples and their names in one file, together with the model that compares them."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from samewise.core.arrays import Bools, Floats
from samewise.core.command import option
from samewise.core.errors import SamewiseError
from samewise.core.files import PathLike
from samewise.core.notebook import TextTable, as_html
from samewise.core.vectors import Vectors
from samewise.identification import gallery_changes, gallery_listing, gallery_models, gallery_review
from samewise.identification.enrolment import checked_name, checked_numbers, with_storable_names
from samewise.identification.gallery_intake import OnProgress
from samewise.identification.gallery_listing import GalleryStatus
from samewise.identification.gallery_models import Refit, bytes_to_store
from samewise.identification.gallery_state import GalleryState
from samewise.identification.gallery_store import corrections
from samewise.identification.gallery_store.connection import GalleryFile
from samewise.identification.gallery_store.tables import Transaction
from samewise.identification.matches import Matches
from samewise.identification.search import check_options, find_matches
from samewise.identification.search_rates import DEFAULT_FPIR
from samewise.identification.search_threshold import (
    DEFAULT_MISS_RATE,
    check_can_verify,
    search_thresholds,
    verification_threshold,
    warn_if_means_are_unmeasured,
)
from samewise.model.decision_rule import DecisionRule
from samewise.model.model import Model
from samewise.photos.album import Album
from samewise.prepare.samples import gather_samples

if TYPE_CHECKING:
    import pandas as pd


class ClaimScores(NamedTuple):
    """The scores of some samples against the identity that they claim, and the threshold that they must reach."""

    scores: Floats
    threshold: float
    evidence: DecisionRule | None
    """The rule that gives these scores their likelihood ratios, if the model has one for a set of that size."""


class Gallery:
    """Samples, their names and their model, in one SQLite file that several threads and processes may use at once.

    A sample is scored against the mean of an identity's samples. The methods take samples as vectors in any form. If
    the model was fitted on photos, they also take a photo in any form, a list of photos or a folder. Each stored sample
    has a number, which is never used again. A name or a number that the gallery lacks raises `NoSuchNameError` or
    `NoSuchSampleError`.

    Parameters
    ----------
    path : path
        The gallery file.
    model : Model, optional
        A model with a threshold. With it, the file is created, or opened if it holds that very model. Without it, the
        file must exist. `Gallery.create` makes a gallery that has no model yet.
    pictures : bool, default False
        Whether a new gallery keeps a small picture of each sample that it gets as a photo.

    Examples
    --------
    >>> import numpy as np
    >>> import samewise as sw
    >>> rng = np.random.default_rng(0)
    >>> identities = np.repeat(np.arange(62), 4)
    >>> X = rng.normal(size=(62, 16))[identities] + 0.2 * rng.normal(size=(248, 16))
    >>> model = sw.fit(X[:240], identities[:240], method="cosine")
    >>> ann, bob = X[240:244], X[244:248]
    >>> gallery = sw.Gallery("staff.gallery", model)
    >>> gallery.enrol("ann", ann[:3])
    3
    >>> gallery.verify("ann", [ann[3], bob[3]]).tolist()
    [True, False]
    >>> gallery.identify([ann[3], bob[3]]).decisions
    ['ann', None]
    """

    def __init__(self, path: PathLike, model: Model | None = None, *, pictures: bool = False) -> None:
        self._path = _absolute(path)
        self._state = GalleryState(self._path)
        if model is not None:
            gallery_models.check_can_replace(None, model)
            gallery_changes.create_if_new(self._state.file, model, pictures)
        with self._state.reading() as file:
            if pictures and not file.state().keeps_pictures:
                raise SamewiseError(f"{path}: this gallery was made without pictures; leave out {option('pictures')}")

        # The file's own bytes cannot be compared, since they may be in an earlier format.
        stored = self._state.model
        if model is not None and (stored is None or bytes_to_store(model) != bytes_to_store(stored)):
            raise SamewiseError(
                f"{path}: this gallery holds another model, or another threshold; leave out {option('model')} to "
                "use its own, or replace it with `set_model`"
            )

    @classmethod
    def create(cls, path: PathLike, *, pictures: bool = False) -> "Gallery":
        """Create a gallery with no model yet.

        Until `refit` or `set_model` gives it one, it uses a plain distance, with a threshold from its own samples.

        Parameters
        ----------
        path : path
            Where to create it. There must be no gallery there.
        pictures : bool, default False
            Whether it keeps a small picture of each sample that it gets as a photo.

        Returns
        -------
        Gallery
        """
        if not gallery_changes.create_if_new(GalleryFile(_absolute(path)), None, pictures):
            raise SamewiseError(f"{path}: there is a gallery here already; open it, or choose another name")
        return cls(path)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return type(self), (self._path,)

    @property
    def model(self) -> Model:
        """The model that the file holds now."""
        with self._state.reading():
            return self._state.required_model()

    @property
    def identities(self) -> dict[str, int]:
        """The number of samples of each identity, in the order of the names."""
        with self._state.reading() as file:
            return file.counts()

    def add(self, samples: Any, *, on_progress: OnProgress | None = None, **photo_options: Any) -> list[int]:
        """Add samples that have no name yet. Each face of a photo is a sample.

        A sample that the gallery has already is passed over, and so is a photo that has not changed since it was
        added. An unusable sample is reported, and left out.

        Parameters
        ----------
        samples
            Vectors or photos. Columns that are called "session", "photo" and "box" are kept.
        on_progress : callable, optional
            It gets an `Added` each time that some samples have been stored, with those that could not be used.
        **photo_options
            Arguments of `embed`, such as `features`. Only the first photos of a gallery with no model need any.

        Returns
        -------
        list of int
            The numbers of the new samples, in order.
        """
        return gallery_changes.add_unnamed(self._state, samples, photo_options, on_progress)

    def enrol(
        self,
        name: Any,
        samples: Any,
        *,
        faces: str = "one",
        on_progress: OnProgress | None = None,
        **photo_options: Any,
    ) -> int:
        """Add samples to an identity, which may be new or known.

        A sample that the identity has already is not added again, and an unusable one is not added at all. A sample
        that matches another identity, or that does not fit its own, is added with a warning.

        Parameters
        ----------
        name
            Whose samples they are. To enrol many identities at once, give a name for each sample. Or give None to take
            the identities that the samples hold, such as the subfolders of a folder of photos.
        samples
            Vectors or photos.
        faces : {"one", "central"}
            With "one", a photo in which several faces are of similar size is not enrolled. With "central", its most
            central face is.
        on_progress, **photo_options
            As for `add`.

        Returns
        -------
        int
            How many samples were added.

        Raises
        ------
        UnusableSampleError
            If none of the samples can be used.
        """
        return len(gallery_changes.enrol(self._state, name, samples, faces, photo_options, on_progress))

    def verify(self, name: Any, samples: Any) -> Bools:
        """Decide whether each sample is of the identity that it claims.

        The threshold keeps the model's FMR, provided that the identity's samples were taken apart from each other.

        Parameters
        ----------
        name
            An enrolled identity.
        samples
            Vectors or photos.

        Returns
        -------
        ndarray of bool, shape (n,)
            Whether each sample is accepted. An unusable one never is.
        """
        claim = self.score_claim(name, samples)
        return claim.scores >= np.float64(claim.threshold)

    def compare(self, name: Any, samples: Any) -> Floats:
        """Score each sample against an identity. These are the scores behind `verify`.

        Parameters
        ----------
        name
            An enrolled identity.
        samples
            Vectors or photos.

        Returns
        -------
        ndarray of shape (n,)
        """
        return self.score_claim(name, samples).scores

    def identify(
        self,
        samples: Any,
        k: int = 5,
        fpir: float | None = None,
        *,
        threshold: float | None = None,
        identities: Any = None,
        miss_rate: float | None = None,
    ) -> Matches:
        """Find the k best identities for each sample, and say whether the best one is a match, doubtful or unknown.

        Parameters
        ----------
        samples
            Vectors or photos.
        k : int
            How many identities to list for each sample.
        fpir : float, optional
            The share of unenrolled samples that may be given an identity, as in `search`. The default is 0.01.
        threshold : float, optional
            A threshold to use in place of the one for `fpir`.
        identities : optional
            The true identity of each sample. They serve only to measure the search.
        miss_rate : float, optional
            The share of the samples of enrolled identities that may be called unknown. The default is 0.05.

        Returns
        -------
        Matches
            The identities, scores and decisions, and the error rates if the samples are labelled.
        """
        check_options(k, fpir, threshold, miss_rate)
        queries = gather_samples(samples, identities, self.input_model().expected_input, "samples")
        if queries.given_identities is not None:
            queries = replace(queries, given_identities=with_storable_names(queries.given_identities))
        target_fpir = (fpir or DEFAULT_FPIR) if threshold is None else None
        with self._state.lock:
            with self._state.reading() as file:
                means = self._state.current_means(file, target_fpir)
                if queries.given_identities is not None:
                    means.use_samples(file.named_samples(means.model.width))
            if means.n_identities == 0:
                raise self._state.empty_error()
            return find_matches(means, queries, k, fpir, threshold, miss_rate)

    def status(self) -> GalleryStatus:
        """Return how many identities and samples there are, and what `undo` would take back. It reads no vector."""
        return gallery_listing.status(self._state)

    def count(self, name: Any) -> int:
        """Return the number of samples of one identity, or raise `NoSuchNameError`."""
        with self._state.reading() as file:
            return file.n_samples_of(corrections.required_identity(file, checked_name(name)))

    def samples(
        self, name: Any = None, *, unnamed: bool = False, numbers: Any = None, start: int = 0, limit: int | None = None
    ) -> "pd.DataFrame":
        """Return every sample, or some of them, without the vectors.

        Parameters
        ----------
        name : optional
            List only the samples of this identity.
        unnamed : bool, default False
            List only the samples that have no name.
        numbers : int or sequence of int, optional
            List only the samples with these numbers. A number that no sample has is passed over.
        start, limit : int, optional
            Leave out the first `start` of those samples, and list at most `limit`.

        Returns
        -------
        DataFrame
            The columns are `sample` (its number), `identity`, `id`, `source`, `box`, `session` and `has_picture`. A
            missing value is None. The oldest sample comes first.
        """
        return gallery_listing.samples_table(self._state, name, unnamed, numbers, start, limit)

    def vectors(self) -> Vectors:
        """Return every sample with its vector, for `fit`, `evaluate` or `write_vectors`.

        Returns
        -------
        Vectors
            An unnamed sample has an empty identity. The column "sample" has the samples' numbers, and so do the ids
            unless every sample has a distinct id of its own.
        """
        return self._state.vectors()

    def picture(self, number: int, *, whole_photo: bool = False) -> bytes | None:
        """Return the picture of a sample as a JPEG, or None if it has none.

        Parameters
        ----------
        number : int
            The sample's number.
        whole_photo : bool, default False
            Give a reduced copy of the photo that the sample came from. A file is read from where it was added.
        """
        return gallery_listing.picture(self._state, number, whole_photo)

    def suggest(self, fpir: float | None = None) -> "pd.DataFrame":
        """Suggest a name for each unnamed sample that matches a known identity, and group the rest.

        A name that was rejected for a sample is never suggested for it. A suggestion never becomes a label by itself.

        Parameters
        ----------
        fpir : float, optional
            The share of strangers that may match, as in `identify`. The default is 0.01.

        Returns
        -------
        DataFrame
            One row for each unnamed sample, with the columns `sample`, `identity`, `verdict`, `group`, `score` and
            `id`. The verdict is as from `identify`, and the identity is None unless it is "match" or "doubtful". The
            doubtful and the unknown samples are in groups from 0, and all others have the group -1.
        """
        check_options(1, fpir, None, None)
        fpir = fpir or DEFAULT_FPIR
        with self._state.lock:
            with self._state.reading() as file:
                model = self._state.required_model()
                means = self._state.current_means(file, fpir)
                stored = file.samples(model.width)
                rejections = file.rejections()
            thresholds = None
            if means.n_identities > 0:
                thresholds = search_thresholds(means, fpir, DEFAULT_MISS_RATE)
            return gallery_review.suggestions(model, stored, means, thresholds, rejections)

    def candidates(self, numbers: Any, k: int = 3) -> "pd.DataFrame":
        """List the k best identities for some of the gallery's samples, apart from those that were rejected for them.

        Parameters
        ----------
        numbers : int or sequence of int
            The samples' numbers.
        k : int, default 3
            How many identities to list for each.

        Returns
        -------
        DataFrame
            The columns are `sample`, `rank`, `identity` and `score`.
        """
        check_options(k, None, None, None)
        with self._state.reading() as file:
            means = self._state.current_means(file, None)
            stored = file.samples_numbered(checked_numbers(numbers), self._state.width)
            return gallery_review.candidates(stored, means, file.rejections(), k)

    def misfiled(self) -> "pd.DataFrame":
        """List the named samples that do not fit their identity, or that match another one better.

        Returns
        -------
        DataFrame
            The worst come first. The columns are `sample`, `identity`, its `score` against the rest of that identity,
            any identity that it `resembles`, and `id`.
        """
        with self._state.lock:
            means, named = self._state.means_and_named_samples()
            return gallery_review.misfiled(means.model, named, means)

    def lookalikes(self) -> "pd.DataFrame":
        """List the pairs of names that look like one identity.

        Returns
        -------
        DataFrame
            The columns are `identity`, `other`, and the `share` of the samples of one that match the other.
        """
        with self._state.lock:
            means, named = self._state.means_and_named_samples()
            return gallery_review.lookalike_names(named, means)

    def assign(self, numbers: Any, name: Any, *, reject: Any = (), only_unnamed: bool = False) -> None:
        """Give some samples a name, which may be new or known. None takes their names off.

        Parameters
        ----------
        numbers : int or sequence of int
            The samples' numbers.
        name
            Whose they are.
        reject : int or sequence of int, optional
            Other samples, which are not of that identity. One `undo` takes back both.
        only_unnamed : bool, default False
            Refuse if any of the samples has a name already, which someone else may have given it meanwhile.
        """
        numbers = checked_numbers(numbers)
        rejected = checked_numbers(reject)
        if rejected and (name is None or not set(rejected).isdisjoint(numbers)):
            raise SamewiseError("to reject samples, give a name, and other samples than those that get it")
        name = None if name is None else checked_name(name)
        with self._state.writing() as file:
            if only_unnamed:
                corrections.check_unnamed(file, [*numbers, *rejected])
            corrections.assign(file, numbers, name, rejected)

    def reject(self, numbers: Any, name: Any) -> None:
        """Record that some samples are not of an identity, so that it is never suggested for them.

        Parameters
        ----------
        numbers : int or sequence of int
            The samples' numbers. Any of them that has this name loses it.
        name
            An enrolled identity, or a list of them.
        """
        names = name if isinstance(name, list) and name else [name]
        with self._state.writing() as file:
            corrections.reject(file, checked_numbers(numbers), [checked_name(one) for one in names])

    def rename(self, name: Any, new_name: Any) -> None:
        """Give an identity a new name. If that name exists, `NameTakenError` is raised; use `merge` then."""
        with self._state.writing() as file:
            corrections.rename(file, checked_name(name), checked_name(new_name))

    def merge(self, name: Any, into: Any) -> None:
        """Make the first identity part of the second."""
        with self._state.writing() as file:
            corrections.merge(file, checked_name(name), checked_name(into))

    def undo(self, expected: str | None = None) -> str:
        """Take back the last `assign`, `reject`, `rename` or `merge`, and return what it was. It can be repeated.

        Parameters
        ----------
        expected : str, optional
            The `last_correction` of `status`. If someone has made another correction since, nothing is undone.
        """
        with self._state.writing() as file:
            return corrections.undo(file, expected)

    def remove(self, name: Any) -> int:
        """Erase an identity's name and samples, so that they are no longer among the file's bytes.

        Parameters
        ----------
        name
            An enrolled identity.

        Returns
        -------
        int
            How many samples it had.
        """
        name = checked_name(name)

        def numbers_of_name(file: Transaction) -> list[int]:
            return file.numbers_of(corrections.required_identity(file, name))

        return gallery_changes.erase(self._state, numbers_of_name, f'samples of "{name}"')

    def remove_samples(self, numbers: Any) -> int:
        """Erase some samples, with their pictures. Like `remove`, this cannot be undone, and it empties the history.

        Parameters
        ----------
        numbers : int or sequence of int
            The samples' numbers. An identity goes with its last sample.

        Returns
        -------
        int
            How many samples were erased.
        """
        numbers = checked_numbers(numbers)
        return gallery_changes.erase(self._state, lambda file: numbers, "some of these samples")

    def set_model(self, model: Model) -> None:
        """Use another model, or another threshold, for the same kind of vectors.

        Parameters
        ----------
        model : Model
            A model with a threshold. Every other process that has the gallery open takes it up by itself.
        """
        gallery_changes.replace_model(self._state, model)

    def refit(self, fmr: float | None = None, *, seed: int = 0) -> Refit:
        """Fit a model on the gallery's own samples, named and unnamed, and use it unless it is worse.

        Parameters
        ----------
        fmr : float, optional
            The false match rate to aim at. The default is that of the present model or, for a provisional one, that of
            `fit`.
        seed : int, default 0
            The seed of every random choice.

        Returns
        -------
        Refit
            Whether the model was replaced, and the error rates before and after on held-out identities.
        """
        return gallery_changes.refit(self._state, fmr, seed)

    def backup(self, path: PathLike) -> None:
        """Write a consistent copy of the gallery to a new file, even while it is in use."""
        self._state.file.copy_to(_absolute(path))

    def to_frame(self) -> "pd.DataFrame":
        """Return the enrolled identities as a table.

        Returns
        -------
        DataFrame
            One row for each identity, with the columns identity and samples.
        """
        import pandas as pd

        return pd.DataFrame(self.identities.items(), columns=["identity", "samples"])

    # What follows serves the command line and the server, and is not part of the public interface.

    def input_model(self) -> Model:
        """Return the model that says how to read samples. Unlike `model`, it need not have a threshold yet."""
        model = self.input_model_if_any()
        if model is None:
            raise self._state.empty_error()
        return model

    def input_model_if_any(self) -> Model | None:
        """Return `input_model`, or None if the first samples are yet to decide how samples are read."""
        return self._state.current_model()

    def format_version(self) -> int:
        """Return the format version of the file."""
        return self._state.file.stored_version()

    def add_named_samples(self, new: Vectors, album: Album | None = None) -> list[int]:
        """Do the second half of `enrol`: store what `named_samples` gave, and return the numbers of the new samples."""
        return gallery_changes.add_named(self._state, new, album)

    def score_claim(self, name: Any, samples: Any) -> ClaimScores:
        """Do the work of `verify`: score each sample against one identity, and give the threshold for its size."""
        name = checked_name(name)
        with self._state.reading() as file:
            claimed = self._state.mean_of(file, corrections.required_identity(file, name))
        model = claimed.model
        check_can_verify(model)
        if claimed.n_identities == 0:
            raise SamewiseError(f'{self._path}: the model can judge no sample of "{name}"; enrol others')
        n_enrolled = claimed.counts[-1]
        queries = model.vectors_of(samples, "samples")
        warn_if_means_are_unmeasured(model, n_enrolled)

        scores_of_tiles = claimed.table(queries).map(lambda tile: tile.scores[:, 0], "Verifying")
        no_scores = np.empty(0, np.float32)  # This lets an empty batch be concatenated too.
        scores = np.concatenate([no_scores, *scores_of_tiles])
        model.explain_failures(scores, queries)
        rule = model.decision_rule
        evidence = None
        if rule.calibration is not None and rule.knows_sets(1, n_enrolled):
            evidence = rule.for_sets(1, n_enrolled)
        return ClaimScores(scores, verification_threshold(model, n_enrolled), evidence)

    def __repr__(self) -> str:
        return f"Gallery({str(self._path)!r})"

    def _repr_html_(self) -> str:
        counts = self.identities
        rows = ([name, f"{count:,}"] for name, count in counts.items())
        html = as_html(f"The gallery {self._path.name}", TextTable(["identity", "samples"], rows, len(counts)))
        if self._state.model is None:
            return html
        return html + self._state.model._repr_html_()


def _absolute(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise SamewiseError(f"a gallery takes a path and then a model, but its path is a {type(path).__name__}")
    return Path(path).absolute()
