"""The routes that change the gallery. A change is in the file before its answer is sent."""

from fastapi import APIRouter, Request

from samewise.identification.gallery_intake import Added
from samewise.server import schemas
from samewise.server.service import UseService
from samewise.server.uploads import ReadUpload, described

router = APIRouter(tags=["Changes"])


@router.post("/v1/enrol", openapi_extra=described(schemas.EnrolBody))
def enrol(request: Request, upload: ReadUpload, service: UseService) -> schemas.NewSamples:
    """Add samples to an identity, which may be new or known."""
    body, samples = upload.parse(schemas.EnrolBody)
    new = schemas.NewSamples()
    options = service.options_for(samples)
    service.changes.enrol(body.name, samples, faces=body.faces, on_progress=lambda added: record(new, added), **options)
    new.warnings = service.warnings_of(request)
    return new


@router.post("/v1/add", openapi_extra=described(schemas.SamplesBody))
def add(request: Request, upload: ReadUpload, service: UseService) -> schemas.NewSamples:
    """Add samples that have no name yet. For more than a few photos, use /v1/jobs/add."""
    _, samples = upload.parse(schemas.SamplesBody)
    new = schemas.NewSamples()
    service.changes.add(samples, on_progress=lambda added: record(new, added), **service.options_for(samples))
    new.warnings = service.warnings_of(request)
    return new


@router.post("/v1/assign", status_code=204)
def assign(body: schemas.AssignBody, service: UseService) -> None:
    """Name or move samples, or take their names off."""
    service.changes.assign(body.samples, body.name, reject=body.reject, only_unnamed=body.only_unnamed)


@router.post("/v1/reject", status_code=204)
def reject(body: schemas.RejectBody, service: UseService) -> None:
    """Record that samples are not of an identity, so that it is never suggested for them."""
    service.changes.reject(body.samples, body.name)


@router.post("/v1/rename", status_code=204)
def rename(body: schemas.RenameBody, service: UseService) -> None:
    """Give an identity a name that no other has."""
    service.changes.rename(body.name, body.new_name)


@router.post("/v1/merge", status_code=204)
def merge(body: schemas.MergeBody, service: UseService) -> None:
    """Make one identity part of another."""
    service.changes.merge(body.name, body.into)


@router.post("/v1/undo")
def undo(service: UseService, body: schemas.UndoBody | None = None) -> schemas.Undone:
    """Take back the last assign, reject, rename or merge, whoever made it."""
    return schemas.Undone(undone=service.changes.undo(None if body is None else body.expected))


@router.post("/v1/remove")
def remove(request: Request, body: schemas.RemoveBody, service: UseService) -> schemas.Erased:
    """Erase an identity with all its samples. This cannot be undone."""
    n_erased = service.changes.remove(body.name)
    return schemas.Erased(erased=n_erased, warnings=service.warnings_of(request))


@router.post("/v1/remove-samples")
def remove_samples(request: Request, body: schemas.RemoveSamplesBody, service: UseService) -> schemas.Erased:
    """Erase samples. This cannot be undone."""
    n_erased = service.changes.remove_samples(body.samples)
    return schemas.Erased(erased=n_erased, warnings=service.warnings_of(request))


def record(new: schemas.NewSamples, added: Added) -> None:
    """Add one report of the gallery's to an answer."""
    new.samples += added.numbers
    new.skipped += [schemas.SkippedSample(id=skipped.id, reason=skipped.reason) for skipped in added.skipped]
