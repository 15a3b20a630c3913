"""Errors as a caller sees them: a status, a stable code and a plain message that shows no path."""

import logging
import re
import traceback
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from samewise.core import errors
from samewise.server.settings import ServerSettings

logger = logging.getLogger("samewise.server")

_STATUS_AND_CODE: dict[type[Exception], tuple[int, str]] = {
    errors.NoSuchNameError: (404, "no-such-name"),
    errors.NoSuchSampleError: (404, "no-such-sample"),
    errors.NameTakenError: (409, "name-taken"),
    errors.ChangedMeanwhileError: (409, "changed-meanwhile"),
    errors.NoErrorRatesError: (409, "no-error-rates"),
    errors.EmptyGalleryError: (409, "empty-gallery"),
    errors.UnusableSampleError: (422, "unusable-sample"),
    errors.GalleryLockedError: (503, "gallery-locked"),
    errors.GalleryAccessError: (503, "gallery-unavailable"),
    errors.DamagedGalleryError: (503, "gallery-damaged"),
    errors.SamewiseError: (422, "bad-input"),
}
"""The library's errors, each before any that it derives from."""

_ABSOLUTE_PATH = re.compile(r"""(?<![^\s('"])(?:[A-Za-z]:\\|/)(?:[^/\\:"'\n]+[/\\])+[^\s:;,"')]*""")
"""A path with at least one folder. Folders may have spaces in their names."""


class ApiError(HTTPException):
    """A refusal. It is an `HTTPException`, since FastAPI would turn any other that arises in a body into status 400."""

    def __init__(
        self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None, **facts: Any
    ) -> None:
        super().__init__(status, message, headers)
        self.code = code
        self.facts = facts

    def body(self) -> dict[str, Any]:
        """Return what the caller is told."""
        return {"code": self.code, "message": self.detail, **self.facts}

    def response(self) -> JSONResponse:
        """Return the whole answer."""
        return JSONResponse(self.body(), self.status_code, self.headers)


def too_large(message: str) -> ApiError:
    """Return the refusal of a request that is beyond a limit."""
    return ApiError(413, "too-large", message)


def bad_input(message: str) -> ApiError:
    """Return the refusal of a request that cannot be used as it is."""
    return ApiError(422, "bad-input", message)


def as_api_error(error: Exception, settings: ServerSettings, may_see_names: bool = True) -> ApiError:
    """Return what to tell a caller of any error. One that is not foreseen is logged, and explained no further."""
    if isinstance(error, ApiError):
        return error
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).phrase.lower().replace(" ", "-")
        return ApiError(error.status_code, code, error.detail, error.headers)
    if isinstance(error, RequestValidationError | ValidationError):
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"] if part not in ("body", "query", "path"))
        return bad_input(f"{place or 'the request'}: {first['msg']}".encode(errors="replace").decode())
    if isinstance(error, errors.SamewiseError):
        return _from_library(error, settings, may_see_names)

    # The error's own text may quote names or values, so only its kind and its place are logged.
    logger.error("%s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
    return ApiError(500, "internal-error", "the server failed; its log says where")


def without_paths(text: str, settings: ServerSettings) -> str:
    """Return a message of the library without the places of the server's files."""
    text = text.replace(f"{settings.gallery}: ", "").replace(settings.gallery, "the gallery")
    return _ABSOLUTE_PATH.sub("(a file on the server)", text)


def _from_library(error: errors.SamewiseError, settings: ServerSettings, may_see_names: bool) -> ApiError:
    status, code = next(answer for kind, answer in _STATUS_AND_CODE.items() if isinstance(error, kind))
    message = without_paths(str(error), settings)
    if isinstance(error, errors.NoSuchNameError) and not may_see_names:
        message = "no one is enrolled under this name"  # The library would suggest the nearest name.
    if isinstance(error, errors.UnusableSampleError):
        return ApiError(status, code, message, verdict="unusable", reason=without_paths(error.reason, settings))
    if isinstance(error, errors.GalleryLockedError):
        return ApiError(status, code, message, {"Retry-After": "5"})
    return ApiError(status, code, message)
