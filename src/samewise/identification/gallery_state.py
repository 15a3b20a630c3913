"""What an open gallery keeps in memory, and how that follows the file when any process changes it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from samewise.core.arrays import text_array
from samewise.core.errors import EmptyGalleryError
from samewise.core.vectors import Vectors
from samewise.identification.gallery_means import GalleryMeans
from samewise.identification.gallery_store.connection import GalleryFile, missing_error
from samewise.identification.gallery_store.records import StoredSamples
from samewise.identification.gallery_store.tables import Transaction
from samewise.identification.lookalikes import EnrolmentCheck
from samewise.identification.search_threshold import n_searches_for
from samewise.model.model import Model, read_model


class GalleryState:
    """A gallery's file, with its model and the means of its identities as they were at the last transaction.

    Attributes
    ----------
    path : Path
    file : GalleryFile
    lock : RLock
        It guards the model and the means, which change in place. Every transaction holds it.
    model : Model or None
        The file's model. Until there are enough samples for a threshold, it only records the kind of vectors.
    enrolment_check : EnrolmentCheck or None
        The check of the last enrolment, which the next one can build on.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.file = GalleryFile(path)
        self.lock = threading.RLock()
        self.model: Model | None = None
        self.enrolment_check: EnrolmentCheck | None = None
        self._model_sha256: str | None = None
        self._means: GalleryMeans | None = None
        self._claimed: tuple[int, GalleryMeans] | None = None

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        """Open a transaction that only reads, and take up the file's model."""
        with self.lock, self.file.reading() as file:
            self._take_up_model(file)
            yield file

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """Open a transaction that may write, and take up the file's model."""
        with self.lock, self.file.writing() as file:
            self._take_up_model(file)
            yield file

    def current_model(self) -> Model | None:
        """Return the model that the file holds now."""
        with self.reading():
            return self.model

    def required_model(self) -> Model:
        """Return the model, or refuse if the gallery has none with a threshold."""
        if self.model is None or self.model.threshold is None:
            raise EmptyGalleryError(
                f"{self.path}: the gallery has no model yet; add at least three samples, or set one"
            )
        return self.model

    def empty_error(self) -> EmptyGalleryError:
        """Return the error for a gallery that has no identity."""
        return EmptyGalleryError(f"{self.path}: no one is enrolled yet; enrol someone first")

    @property
    def width(self) -> int:
        """The width of the vectors. A gallery with no model has no vectors, so any width will do."""
        return 1 if self.model is None else self.model.width

    def forget_samples(self) -> None:
        """Drop everything in memory that was made from the samples."""
        with self.lock:
            self._means = None
            self._claimed = None
            self.enrolment_check = None

    def current_means(self, file: Transaction, fpir: float | None) -> GalleryMeans:
        """Return the means of all the identities, ready to measure the threshold for an FPIR if one is given."""
        model = self.required_model()
        means, self._means = self._means, None  # An interruption must not leave half-updated means behind.
        if means is None or not means.catch_up(file):
            means = GalleryMeans(model, file, file.named_samples(model.width))
        elif fpir is not None and means.n_identities > 1 and means.needs_samples_for(n_searches_for(means, fpir)):
            means.use_samples(file.named_samples(model.width))
        self._means = means
        return means

    def mean_of(self, file: Transaction, identity: int) -> GalleryMeans:
        """Return the mean of one identity. The last one is kept, as a loop over video frames asks for it every time."""
        model = self.required_model()
        if self._claimed is None or self._claimed[0] != identity or self._claimed[1].edition != file.edition():
            self._claimed = identity, GalleryMeans(model, file, file.samples_of([identity], model.width))
        return self._claimed[1]

    def means_and_named_samples(self) -> tuple[GalleryMeans, StoredSamples]:
        """Return the means of all the identities, and the samples behind them."""
        with self.reading() as file:
            means = self.current_means(file, None)
            if means.n_identities == 0:
                raise self.empty_error()
            return means, file.named_samples(self.width)

    def vectors(self) -> Vectors:
        """Return every sample as `Gallery.vectors` describes."""
        with self.reading() as file:
            return self.vectors_in(file)

    def vectors_in(self, file: Transaction) -> Vectors:
        """Return every sample as one transaction sees it."""
        stored = file.samples(self.width)
        names = file.names()
        if self.model is None:
            raise self.empty_error()
        numbers = stored.numbers.astype(str)
        ids: Any = stored.ids
        if None in ids or len(set(ids)) < len(ids):
            ids = numbers
        columns: dict[str, Any] = {"sample": numbers}
        for heading, values in ("photo", stored.sources), ("box", stored.boxes), ("session", stored.sessions):
            if any(values):
                columns[heading] = [value or "" for value in values]
        return Vectors(
            stored.features,
            ids=text_array(list(ids)),
            identities=text_array([names.get(identity, "") for identity in stored.identities.tolist()]),
            columns=columns,
            recipe=self.model.recipe,
            source=str(self.path),
            feature_names=self.model.feature_names,
        )

    def _take_up_model(self, file: Transaction) -> None:
        """Read the file's model, if it is not the one in memory."""
        if file.version() == 0:
            raise missing_error(self.path)
        digest = file.state().model_sha256
        if digest != self._model_sha256:
            self.model = None if digest is None else read_model(self.path, file.model_bytes())
            self._model_sha256 = digest
            self.forget_samples()
