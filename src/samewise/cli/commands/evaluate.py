"""The command `samewise evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import samewise as sw
from samewise.cli import destinations, options, output, report_file
from samewise.cli.destinations import OutputFile
from samewise.cli.option_groups import (
    ColumnOptions,
    CostOptions,
    PairListOptions,
    PhotoOptions,
    ResourceOptions,
    TrainingOptions,
)
from samewise.cli.options import option, switch
from samewise.core.diagnostics import collecting, warn


def evaluate(
    vectors_path: options.VectorsPath,
    *,
    pairs_path: options.Pairs = None,
    unlabelled_path: options.UnlabelledPath = None,
    methods: Annotated[
        list[str] | None,
        option("--method", "NAME", f"A method to compare. Repeatable. One of {options.METHOD_NAMES}."),
    ] = None,
    model_path: Annotated[
        Path | None,
        option("--model", "MODEL", "Test this saved model, on new identities."),
    ] = None,
    fmr: options.Fmr = None,
    group_by: Annotated[
        str | None,
        option("--group-by", "COLUMN", "Also give the error rates of each group that this column names."),
    ] = None,
    session_column: options.SessionColumn = None,
    skip_identities: options.SkipIdentity = None,
    seen_identities: Annotated[
        bool,
        switch("--seen-identities", "Test on random pairs of identities seen in training."),
    ] = False,
    new_identities: options.NewIdentities = False,
    report: options.Report = None,
    thumbnails: options.Thumbnails = False,
    verbose: Annotated[
        bool,
        switch("--verbose", "Also print the other measures, thresholds and notes."),
    ] = False,
    seed: options.Seed = 0,
    force: options.Force = False,
    as_json: options.Json = False,
    training: TrainingOptions,
    costs: CostOptions,
    columns: ColumnOptions,
    pair_options: PairListOptions,
    photos: PhotoOptions,
    resources: ResourceOptions,
) -> None:
    """Compare methods on identities that they never saw, or test a saved model."""
    from samewise.cli import inputs, summaries

    destinations.check_outputs(
        OutputFile(report, destinations.REPORT),
        inputs=[vectors_path, pairs_path, unlabelled_path, model_path, columns.labels],
        force=force,
    )
    photo_folder = report_file.thumbnail_folder(thumbnails, report, vectors_path)

    with resources.in_use(), collecting() as diagnostics:
        model = None
        if model_path is not None:
            model = sw.load(model_path)
        extra_columns = [training.split_by, group_by, session_column]
        vectors = inputs.open_vectors(vectors_path, columns, photos, model=model, keep=extra_columns, seed=seed)
        _warn_if_vocabulary_saw_tests(photos)
        evaluation = sw.evaluate(
            vectors,
            pairs=pair_options.read_if_given(pairs_path),
            unlabelled=inputs.open_unlabelled(unlabelled_path, vectors, photos.weights),
            methods=methods,
            model=model,
            group_by=group_by,
            seen_identities=seen_identities,
            new_identities=new_identities,
            fmr=fmr,
            sessions=session_column,
            skip_identities=skip_identities,
            seed=seed,
            false_match_cost=costs.false_match_cost,
            prior=costs.prior,
            pca=training.pca,
            params=training.params,
            cohort=training.cohort,
            train_on=training.train_on,
            split_by=training.split_by,
        )
    # The warnings from reading the files belong in the report too.
    evaluation = replace(evaluation, warnings=diagnostics.warning_texts())

    if report is not None:
        report_file.write(evaluation, report, photo_folder)
    if as_json:
        output.print_json(evaluation.to_dict())
    elif verbose:
        summaries.show_full_evaluation(evaluation)
    else:
        summaries.show_brief_evaluation(evaluation)


def _warn_if_vocabulary_saw_tests(photos: PhotoOptions) -> None:
    """Warn if a Fisher vocabulary was learned from the very photos that are to be tested."""
    if photos.features == "fisher" and photos.vocabulary_from is None:
        warn(
            "vocabulary-saw-test-photos",
            "the Fisher vocabulary has seen the test photos, without labels; --vocabulary-from avoids that",
        )
