"""The routes that start slow work, and that report on it."""

from typing import Annotated

from fastapi import APIRouter, Path

from samewise.identification.gallery import Gallery
from samewise.identification.gallery_intake import Added
from samewise.server import schemas
from samewise.server.errors import ApiError
from samewise.server.jobs import ID_PATTERN
from samewise.server.routes.changes import record
from samewise.server.service import Limit, Offset, UseService, next_offset
from samewise.server.uploads import ReadUpload, described

router = APIRouter(tags=["Jobs"])


@router.post("/v1/jobs/add", status_code=202, openapi_extra=described(schemas.SamplesBody))
def start_adding(upload: ReadUpload, service: UseService) -> schemas.Job:
    """Add samples that have no name yet, in the background. They are stored only once the job reports them."""
    _, samples = upload.parse(schemas.SamplesBody)
    options = service.options_for(samples)

    def work(job: schemas.Job) -> None:
        new = schemas.NewSamples()
        job.added = new

        def report(added: Added) -> None:
            record(new, added)
            job.n_done = added.n_done
            service.jobs.save(job)

        Gallery(service.settings.gallery).add(samples, on_progress=report, **options)

    return service.jobs.start("add", work, n_total=len(samples))


@router.post("/v1/jobs/refit", status_code=202)
def start_refitting(service: UseService, body: schemas.RefitBody | None = None) -> schemas.Job:
    """Fit a model on the gallery's own samples, and use it unless it is worse."""

    def work(job: schemas.Job) -> None:
        report = Gallery(service.settings.gallery).refit(None if body is None else body.fmr)
        job.refit = schemas.RefitOutcome(
            replaced=report.replaced,
            recalibrated=report.recalibrated,
            eer_before=report.eer_before,
            eer_after=report.eer_after,
            n_identities=report.n_identities,
            summary=str(report),
        )

    return service.jobs.start("refit", work)


@router.get("/v1/jobs")
def list_jobs(service: UseService, offset: Offset = 0, limit: Limit = 50) -> schemas.Page[schemas.Job]:
    """List the recent jobs, with the latest first."""
    jobs = service.jobs.latest()
    stop = offset + limit
    return schemas.Page(items=jobs[offset:stop], total=len(jobs), next_offset=next_offset(stop, len(jobs)))


@router.get("/v1/jobs/{job_id}")
def get_job(job_id: Annotated[str, Path(pattern=ID_PATTERN)], service: UseService) -> schemas.Job:
    """Say how far a job has come."""
    job = service.jobs.get(job_id)
    if job is None:
        raise ApiError(404, "no-such-job", "there is no such job; the server forgets its jobs when it stops")
    return job
