"""The bodies of requests and answers. They check what comes in, and they are the OpenAPI description."""

from typing import Annotated, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from samewise.server import limits

T = TypeVar("T")

LARGEST_NUMBER = 2**53
"""JavaScript counts exactly up to here."""

Name = Annotated[str, Field(min_length=1, max_length=limits.MAX_NAME_LENGTH, pattern=r"^[^\x00]*$", examples=["ann"])]
SampleNumber = Annotated[int, Field(ge=1, le=LARGEST_NUMBER, strict=True)]
SampleNumbers = Annotated[list[SampleNumber], Field(min_length=1, max_length=limits.MAX_SAMPLE_NUMBERS)]
Vector = Annotated[list[Annotated[float, Field(strict=True)] | None], Field(min_length=1, fail_fast=True)]

# Requests


class RequestBody(BaseModel):
    """A key that is not known is refused, since a misspelt one would otherwise be ignored."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class SamplesBody(RequestBody):
    """Samples, either as vectors in JSON, or as photos in a multipart upload."""

    vectors: Annotated[list[Vector], Field(min_length=1, max_length=limits.MAX_VECTORS, fail_fast=True)] | None = Field(
        None, description="One vector for each sample. Null stands for a missing value."
    )


class VerifyBody(SamplesBody):
    """Samples, and whom they claim to be."""

    name: Name


class EnrolBody(VerifyBody):
    """Samples, and whose they are."""

    faces: Literal["one", "central"] = Field("one", description="With central, a photo may show several faces.")


class IdentifyBody(SamplesBody):
    """Samples to look up."""

    k: int = Field(5, ge=1, le=limits.MAX_CANDIDATES, description="How many candidates to list.")
    faces: Literal["one", "all"] = Field("one", description="With all, each face of a photo has a result.")


class AssignBody(RequestBody):
    """Samples to name."""

    samples: SampleNumbers
    name: Name | None = Field(description="Null takes their names off.")
    reject: list[SampleNumber] = Field([], max_length=limits.MAX_SAMPLE_NUMBERS, description="Samples of someone else.")
    only_unnamed: bool = Field(False, description="Refuse if any of the samples has a name already.")


class RejectBody(RequestBody):
    """Samples, and who they are not."""

    samples: SampleNumbers
    name: Name | Annotated[list[Name], Field(min_length=1, max_length=limits.MAX_CANDIDATES)]


class RenameBody(RequestBody):
    """An identity, and its new name."""

    name: Name
    new_name: Name


class MergeBody(RequestBody):
    """An identity, and the one that it becomes part of."""

    name: Name
    into: Name


class UndoBody(RequestBody):
    """Which correction is meant."""

    expected: str | None = Field(None, description="Refuse unless this is still the gallery's last_correction.")


class RemoveBody(RequestBody):
    """An identity to erase."""

    name: Name


class RemoveSamplesBody(RequestBody):
    """Samples to erase."""

    samples: SampleNumbers


class RefitBody(RequestBody):
    """How to refit."""

    fmr: float | None = Field(None, gt=0, lt=1, description="The false match rate to aim at.")


# Answers


class Problem(BaseModel):
    """An error or a warning. Its code stays the same when its message is reworded.

    The error "unusable-sample" also has a `verdict` and a `reason`.
    """

    code: str
    message: str


class PairVerdict(BaseModel):
    """The verdict on one pair. An unusable sample has a reason, and the score -1e30."""

    verdict: Literal["same", "different", "unusable"]
    same: bool = Field(description="True only for the verdict same.")
    score: float = Field(description="Higher means more alike.")
    threshold: float | None = Field(description="The lowest score that is the same.")
    reason: str | None = Field(default=None, description="Why the sample is unusable.")


class Candidate(BaseModel):
    """An identity that a sample may be."""

    identity: str
    score: float


class Identification(BaseModel):
    """The verdict on one sample. Only a match has an identity."""

    verdict: Literal["match", "doubtful", "unknown", "unusable"]
    identity: str | None = None
    candidates: list[Candidate] = Field(default=[], description="The best identities, with the best first.")
    reason: str | None = Field(default=None, description="Why the sample is unusable.")
    index: int = Field(description="The place of its vector or photo in the request, from 0.")
    box: list[int] | None = Field(None, description="The left, top, width and height of its face.")


class Results(BaseModel, Generic[T]):
    """The verdicts, in the order of the request."""

    results: list[T]
    warnings: list[Problem]


class SkippedSample(BaseModel):
    """A sample that could not be used. Its id is a file's name, or the place of a vector from 0."""

    id: str
    verdict: Literal["unusable"] = "unusable"
    reason: str


class NewSamples(BaseModel):
    """The numbers of the new samples. A sample that the gallery had already is neither new nor skipped."""

    samples: list[int] = []
    skipped: list[SkippedSample] = []
    warnings: list[Problem] = []


class Sample(BaseModel):
    """A stored sample."""

    sample: int = Field(description="Its number, which is never used again.")
    identity: str | None = Field(description="Its name, if it has one.")
    id: str | None = Field(description="The name of its file or row. The second face of a photo ends in #2.")
    session: str | None = Field(description="The day or visit on which it was taken, if that was given.")
    has_picture: bool


class Page(BaseModel, Generic[T]):
    """A part of a list."""

    items: list[T]
    total: int = Field(description="The length of the whole list.")
    next_offset: int | None = Field(description="The offset of the next part, if there is one.")
    is_current: bool = Field(default=True, description="If false, it is being made anew, and may lack some items.")


class Identity(BaseModel):
    """An identity, with its first few samples."""

    name: str
    size: int = Field(description="How many samples it has.")
    samples: list[Sample]


class Group(BaseModel):
    """Unnamed samples that seem to be of one identity, which is given if they match a known one."""

    identity: Identity | None
    size: int = Field(description="How many samples the group has.")
    samples: list[Sample] = Field(description="The first of them.")


class Doubtful(BaseModel):
    """An unnamed sample for a person to look at, with its best candidates."""

    sample: Sample
    candidates: list[Identity]


class Misfiled(BaseModel):
    """A named sample that does not fit its identity, or that fits another one better."""

    sample: Sample
    identity: Identity
    resembles: Identity | None


class Lookalike(BaseModel):
    """Two names that look like one identity."""

    identity: Identity
    other: Identity


class Status(BaseModel):
    """The gallery in figures."""

    n_identities: int
    n_samples: int
    n_unnamed: int
    keeps_pictures: bool
    is_provisional: bool = Field(description="Whether no model has been given or fitted yet.")
    last_correction: str | None = Field(description="What an undo would take back.")
    revision: str = Field(description="It changes whenever the gallery does.")
    title: str
    takes_photos: bool
    finds_faces: bool
    width: int | None = Field(description="The width of the vectors, once it is known.")


class Undone(BaseModel):
    """What was taken back."""

    undone: str


class Erased(BaseModel):
    """How many samples were erased."""

    erased: int
    warnings: list[Problem]


class ErrorRate(BaseModel):
    """An error rate as a fraction, with its 95% interval and the counts behind it."""

    value: float
    low: float
    high: float
    errors: int
    pairs: int


class ModelRates(BaseModel):
    """How often the model errs on a pair of samples, for identities that it has never seen."""

    basis: Literal["none", "estimated", "measured"] = Field(description="Only names give measured rates.")
    fmr: ErrorRate | None = Field(default=None, description="The false match rate.")
    fnmr: ErrorRate | None = Field(default=None, description="The false non-match rate.")
    fpir: float = Field(description="The share of strangers that a search may match.")
    notes: list[str] = []


class RefitOutcome(BaseModel):
    """What a refit did. The equal error rates are there if both models could be tested on the same identities."""

    replaced: bool = Field(description="Whether the new model is in use.")
    recalibrated: bool = Field(description="Whether the old model stayed, and got a measured threshold.")
    eer_before: float | None
    eer_after: float | None
    n_identities: int
    summary: str


class Job(BaseModel):
    """Work that runs in the background. What it reports as added is safely in the gallery."""

    id: str
    kind: Literal["add", "refit"]
    state: Literal["waiting", "running", "done", "failed"] = "waiting"
    started: float = Field(description="The time at which it was asked for, in seconds since 1970.")
    activity: str = Field(default="", description="The present stage of a refit.")
    n_done: int = Field(default=0, description="How many of n_total samples, or steps of that stage, are done.")
    n_total: int | None = None
    added: NewSamples | None = None
    refit: RefitOutcome | None = None
    error: Problem | None = None
