"""The routes that judge samples and store nothing."""

from dataclasses import dataclass

import numpy as np
from fastapi import APIRouter, Request

from samewise.core.arrays import Floats
from samewise.core.errors import UnusableSampleError
from samewise.identification.search_threshold import check_can_verify
from samewise.photos.embedding import embed
from samewise.scoring.guard import FAILED
from samewise.server import schemas
from samewise.server.access import Access
from samewise.server.errors import bad_input
from samewise.server.service import Service, UseService
from samewise.server.uploads import Photos, ReadUpload, described

router = APIRouter(tags=["Verdicts"])


@dataclass(frozen=True, eq=False)
class _Query:
    """One vector, face or photo of a request. It has a vector, or else the reason why it cannot be judged."""

    index: int
    vector: Floats | None = None
    reason: str | None = None
    box: list[int] | None = None


@router.post("/v1/verify", openapi_extra=described(schemas.VerifyBody))
def verify(request: Request, upload: ReadUpload, service: UseService) -> schemas.Results[schemas.PairVerdict]:
    """Decide whether each sample is of the identity that it claims."""
    body, samples = upload.parse(schemas.VerifyBody)
    service.queries.count(body.name)  # This refuses a name that is not enrolled, before any photo is described.
    queries = _queries_of(samples, "one", service)
    results = [_cannot_tell(query.reason) for query in queries]
    places, vectors = _usable(queries)
    if places:
        claim = service.queries.score_claim(body.name, vectors)
        for place, score in zip(places, claim.scores.tolist(), strict=True):
            results[place] = _decision(score, claim.threshold)
    return schemas.Results(results=results, warnings=service.warnings_of(request))


@router.post("/v1/compare", openapi_extra=described(schemas.SamplesBody))
def compare(request: Request, upload: ReadUpload, service: UseService) -> schemas.Results[schemas.PairVerdict]:
    """Decide whether two samples are of the same identity. Give exactly two vectors, or two photos."""
    _, samples = upload.parse(schemas.SamplesBody)
    if len(samples) != 2:
        raise bad_input(f"give exactly two samples, not {len(samples):,}")
    model = service.queries.model
    check_can_verify(model)
    first, second = _queries_of(samples, "one", service)
    if first.reason or second.reason:
        result = _cannot_tell(first.reason or second.reason)
    else:
        result = _decision(model.compare(first.vector, second.vector).item(), model.decision_rule.required_threshold())
    return schemas.Results(results=[result], warnings=service.warnings_of(request))


@router.post("/v1/identify", openapi_extra=described(schemas.IdentifyBody))
def identify(request: Request, upload: ReadUpload, service: UseService) -> schemas.Results[schemas.Identification]:
    """Say who each sample is. With the query token, only a match is given a name."""
    body, samples = upload.parse(schemas.IdentifyBody)
    queries = _queries_of(samples, body.faces, service)
    results = [
        schemas.Identification(verdict="unusable", reason=query.reason, index=query.index, box=query.box)
        for query in queries
    ]
    places, vectors = _usable(queries)
    if places:
        matches = service.queries.identify(vectors, body.k, service.settings.fpir)
        for row, (verdict, decision) in enumerate(zip(matches.verdicts, matches.decisions, strict=True)):
            ranked = zip(matches.identities[row].tolist(), matches.scores[row].tolist(), strict=True)
            candidates = [schemas.Candidate(identity=name, score=score) for name, score in ranked if name]
            if request.state.access < Access.FULL:
                candidates = [candidate for candidate in candidates if candidate.identity == decision]
            found = {"verdict": verdict, "identity": decision, "candidates": candidates, "reason": matches.reasons[row]}
            results[places[row]] = results[places[row]].model_copy(update=found)
    return schemas.Results(results=results, warnings=service.warnings_of(request))


def _queries_of(samples: Floats | Photos, faces: str, service: Service) -> list[_Query]:
    model = service.queries.input_model()
    if not isinstance(samples, dict):
        reasons = model.check(samples)
        return [
            _Query(index, samples[index] if reason is None else None, reason) for index, reason in enumerate(reasons)
        ]

    options = service.options_for(samples)
    queries = []
    for index, photo in enumerate(samples.values()):
        try:
            embedded = embed([photo], recipe=model.recipe, faces=faces, **options)
        except UnusableSampleError as error:
            queries.append(_Query(index, reason=error.reason))
            continue
        vectors = embedded.vectors.features[:]
        for row, reason in enumerate(model.check(vectors)):
            box = list(embedded.faces[row].box) if embedded.faces else None
            queries.append(_Query(index, vectors[row] if reason is None else None, reason, box))
        queries += [_Query(index, reason=face.reason) for face in embedded.skipped]
    return queries


def _usable(queries: list[_Query]) -> tuple[list[int], Floats]:
    """Return the places of the queries that can be judged, and their vectors."""
    places = [place for place, query in enumerate(queries) if query.vector is not None]
    return places, np.array([queries[place].vector for place in places])


def _decision(score: float, threshold: float) -> schemas.PairVerdict:
    if score >= threshold:
        return schemas.PairVerdict(verdict="same", same=True, score=score, threshold=threshold)
    return schemas.PairVerdict(verdict="different", same=False, score=score, threshold=threshold)


def _cannot_tell(reason: str | None) -> schemas.PairVerdict:
    return schemas.PairVerdict(verdict="unusable", same=False, score=FAILED, threshold=None, reason=reason)
