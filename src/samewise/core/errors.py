"""The errors that Samewise raises. A message says what happened, where, and what to do."""

import importlib
from types import ModuleType


class SamewiseError(ValueError):
    """The input cannot be used. The message names the place, the cause and the cure."""


class UnusableSampleError(SamewiseError):
    """A sample cannot be judged, so there is no verdict.

    Attributes
    ----------
    reason : str
        Why it cannot be judged, as `Model.check` gives it.
    """

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason or message


class NoFaceError(UnusableSampleError):
    """No face was found in a photo, so there is no verdict."""


class NoSuchNameError(SamewiseError):
    """No one in the gallery has this name."""


class NoSuchSampleError(SamewiseError):
    """No sample in the gallery has this number."""


class NameTakenError(SamewiseError):
    """Someone else in the gallery has this name."""


class ChangedMeanwhileError(SamewiseError):
    """Someone else has changed the gallery, so that what was asked for would no longer do what was meant."""


class NoErrorRatesError(SamewiseError):
    """The gallery has too few identities for a model whose error rates are known."""


class EmptyGalleryError(SamewiseError):
    """The gallery has no one to compare with, or too few samples to have a model."""


class GalleryLockedError(SamewiseError):
    """Another process kept the gallery locked for too long. Trying again may help."""


class GalleryAccessError(SamewiseError):
    """The gallery's file is missing, or the disk or the rights keep it from being used."""


class DamagedGalleryError(SamewiseError):
    """The file is no gallery, or it is truncated or damaged. Restore a backup."""


class ListsPhotos(SamewiseError):
    """A table that was given as vectors lists photos instead."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an error that names the extra which installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SamewiseError(
            f'this needs the "{extra}" extra ({error}); in the Samewise folder, run: pip install ".[{extra}]"'
        ) from error
