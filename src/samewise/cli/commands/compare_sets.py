"""The command `samewise compare-sets`."""

from dataclasses import asdict, replace
from itertools import compress
from pathlib import Path
from typing import Annotated

import samewise as sw
from samewise.cli import options, output
from samewise.cli.option_groups import ColumnOptions
from samewise.cli.options import argument, option
from samewise.core.errors import SamewiseError


def compare_sets(
    model_path: options.ModelPath,
    a: Annotated[str, argument("A", "A file of vectors or a folder of photos. With --vectors, an identity.")],
    b: Annotated[str, argument("B", "The other set.")],
    *,
    vectors_path: Annotated[
        Path | None,
        option("--vectors", "VECTORS", "The file that holds the samples of both identities."),
    ] = None,
    weights: options.Weights = None,
    as_json: options.Json = False,
    columns: ColumnOptions,
) -> None:
    """Say whether two sets of samples come from the same source, and give the likelihood ratio.

    All the samples of A must be of one source, and so must all those of B. The exit status is 0 for any verdict.
    """
    from samewise.cli import inputs
    from samewise.metrics.rates import POPULATION_CAVEAT

    model = sw.load(model_path)
    model.decision_rule.required_threshold()  # Refuse a model without one before any photo is read.
    if vectors_path is None:
        set_a = _read_set(Path(a), model, columns, weights)
        set_b = _read_set(Path(b), model, columns, weights)
    else:
        if a == b:
            raise SamewiseError(f'A and B are both "{a}"; give the two sets different names')
        vectors = inputs.open_to_choose_from(vectors_path, columns, model=model, weights=weights)
        set_a = _samples_of(a, vectors)
        set_b = _samples_of(b, vectors)

    found = model.compare_sets(set_a, set_b)
    decision, *explanation = str(found).splitlines()
    if as_json:
        output.print_json({"a": a, "b": b, "decision": decision, **asdict(found)})
        return
    output.print_text(decision, "bold")
    for line in explanation:
        output.print_text(line)
    output.print_to_stderr(POPULATION_CAVEAT)


def _read_set(path: Path, model: "sw.Model", columns: ColumnOptions, weights: Path | None) -> "sw.Vectors":
    """Read the samples of one set, and refuse them if their labels say that they are of several identities."""
    from samewise.cli import inputs
    from samewise.core.placeholders import are_placeholders
    from samewise.core.texts import listed

    vectors = inputs.open_samples([path], inputs.options_for_side(path, columns), model=model, weights=weights)
    if vectors.identities is not None:
        labels = list(dict.fromkeys(vectors.identities.tolist()))
        names = list(compress(labels, ~are_placeholders(labels)))
        if len(names) > 1:
            raise SamewiseError(
                f"{path}: a set must be of one source, but this holds the identities {listed(names)}; "
                "give a file for each set, or give --vectors and two identities"
            )
    return vectors


def _samples_of(identity: str, vectors: "sw.Vectors") -> "sw.Vectors":
    """Return the vectors that have this identity."""
    import numpy as np

    if vectors.identities is None:
        raise SamewiseError(f"{vectors.source}: there are no identities; name their column with --identity-column")
    rows = np.flatnonzero(vectors.identities == identity)
    if len(rows) == 0:
        raise SamewiseError(f'{vectors.source}: no vector has the identity "{identity}"')
    return replace(
        vectors,
        features=vectors.features[rows],
        ids=vectors.names[rows],
        identities=None,
        columns={},
        skipped_ids=(),
    )
