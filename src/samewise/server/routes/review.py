"""The routes that list what a person should look at.

In a large gallery these findings take a while, and the last one is served until the next is ready. So each item is
checked against the gallery as it is now, and one that has been dealt with is left out.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Query

from samewise.server import schemas
from samewise.server.findings import Finding
from samewise.server.service import Limit, Offset, Service, UseService, as_samples, next_offset

if TYPE_CHECKING:
    import pandas as pd

router = APIRouter(tags=["Review"])

Item = TypeVar("Item")

SAMPLES_PER_GROUP = 60
"""A person can check so many at a glance. Once they have a name, the rest of their group is suggested for it."""

N_CANDIDATES = 3
MAX_ITEMS_PASSED_OVER = 200
"""A page ends early after so many items that have been dealt with, which bounds its time."""


@router.get("/v1/review/groups")
def list_groups(
    service: UseService,
    kind: Annotated[Literal["new", "known"], Query(description="Whether they match a known identity.")] = "new",
    offset: Offset = 0,
    limit: Limit = 10,
) -> schemas.Page[schemas.Group]:
    """List the groups of unnamed samples, with the largest first."""

    def groups_in(table: "pd.DataFrame") -> list[tuple[str | None, Any]]:
        if kind == "known":
            rows = table[table.verdict == "match"].sort_values("score", ascending=False)
            places_by_key = rows.groupby("identity").indices
        else:
            rows = table[table.group >= 0]
            places_by_key = rows.groupby("group").indices
        numbers = rows["sample"].to_numpy()
        groups = [(key if kind == "known" else None, numbers[places]) for key, places in places_by_key.items()]
        return sorted(groups, key=lambda group: -len(group[1]))

    def as_item(group: tuple[str | None, Any]) -> schemas.Group | None:
        name, numbers = group
        unnamed = service.lists.samples(unnamed=True, numbers=numbers, limit=SAMPLES_PER_GROUP)
        n_not_shown = max(len(numbers) - SAMPLES_PER_GROUP, 0) if len(unnamed) == SAMPLES_PER_GROUP else 0
        identity = None
        if name is not None:
            best = service.lists.candidates(unnamed["sample"], k=1)
            unnamed = unnamed[unnamed["sample"].isin(best["sample"][best.identity == name])]
            identity = service.identity(name)
        if len(unnamed) == 0:
            return None
        return schemas.Group(identity=identity, size=len(unnamed) + n_not_shown, samples=as_samples(unnamed))

    return _page(service, service.suggestions, groups_in, as_item, offset, limit)


@router.get("/v1/review/doubtful")
def list_doubtful(service: UseService, offset: Offset = 0, limit: Limit = 10) -> schemas.Page[schemas.Doubtful]:
    """List the doubtful samples, each with its best candidates. The likeliest come first."""

    def doubtful_in(table: "pd.DataFrame") -> list[int]:
        return table[table.verdict == "doubtful"].sort_values("score", ascending=False)["sample"].tolist()

    def as_item(number: int) -> schemas.Doubtful | None:
        samples = as_samples(service.lists.samples(unnamed=True, numbers=number))
        if not samples:
            return None
        names = service.lists.candidates(number, N_CANDIDATES).identity.tolist()
        candidates = list(filter(None, map(service.identity, names)))
        return schemas.Doubtful(sample=samples[0], candidates=candidates) if candidates else None

    return _page(service, service.suggestions, doubtful_in, as_item, offset, limit)


@router.get("/v1/review/misfiled")
def list_misfiled(service: UseService, offset: Offset = 0, limit: Limit = 10) -> schemas.Page[schemas.Misfiled]:
    """List the named samples that look misfiled, with the worst first."""

    def as_item(row: Any) -> schemas.Misfiled | None:
        samples = as_samples(service.lists.samples(numbers=row.sample))
        identity = service.identity(row.identity)
        if not samples or identity is None or samples[0].identity != row.identity:
            return None
        resembled = None if row.resembles is None else service.identity(row.resembles)
        return schemas.Misfiled(sample=samples[0], identity=identity, resembles=resembled)

    return _page(service, service.misfiled, _rows_of, as_item, offset, limit)


@router.get("/v1/review/lookalikes")
def list_lookalikes(service: UseService, offset: Offset = 0, limit: Limit = 10) -> schemas.Page[schemas.Lookalike]:
    """List the pairs of names that look like one identity."""

    def as_item(row: Any) -> schemas.Lookalike | None:
        identity = service.identity(row.identity)
        other = service.identity(row.other)
        if identity is None or other is None:
            return None
        return schemas.Lookalike(identity=identity, other=other)

    return _page(service, service.lookalikes, _rows_of, as_item, offset, limit)


def _rows_of(table: "pd.DataFrame") -> list[Any]:
    return list(table.itertuples())


def _page(
    service: Service,
    finding: "Finding[pd.DataFrame]",
    entries_in: Callable[["pd.DataFrame"], Sequence[Any]],
    as_item: Callable[[Any], Item | None],
    offset: int,
    limit: int,
) -> schemas.Page[Item]:
    """Return a part of a finding. `as_item` gives None for an entry that no longer holds."""
    table, is_current = finding.get(service.lists.status().revision)
    entries = [] if table is None else entries_in(table)
    items = []
    stop = offset
    for entry in entries[offset : offset + limit + MAX_ITEMS_PASSED_OVER]:
        stop += 1
        item = as_item(entry)
        if item is not None:
            items.append(item)
        if len(items) == limit:
            break
    total = len(entries)
    return schemas.Page(items=items, total=total, next_offset=next_offset(stop, total), is_current=is_current)
