"""The command `samewise metrics`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import samewise as sw
from samewise.cli import destinations, options, output, report_file
from samewise.cli.destinations import OutputFile
from samewise.cli.option_groups import CostOptions
from samewise.cli.options import argument, option, switch
from samewise.core.diagnostics import note
from samewise.core.errors import SamewiseError

if TYPE_CHECKING:
    from samewise.core.arrays import Bools, Texts
    from samewise.io.score_files import ScoreList


def metrics(
    scores_path: Annotated[
        Path | None,
        argument("SCORES", "A file of labelled scores."),
    ] = None,
    *,
    genuine: Annotated[
        Path | None,
        option("--genuine", "FILE", "Instead of SCORES, a file with the scores of same pairs."),
    ] = None,
    impostor: Annotated[
        Path | None,
        option("--impostor", "FILE", "With --genuine, a file with the scores of different pairs."),
    ] = None,
    trials: Annotated[
        Path | None,
        option("--trials", "FILE", "A pair list that labels the scores."),
    ] = None,
    same_label: Annotated[
        str | None,
        option("--same-label", "TEXT", "The label that marks a same pair."),
    ] = None,
    label_column: Annotated[
        str | None,
        option("--label-column", "NAME", "The column of labels, by heading or by position from 1."),
    ] = None,
    score_column: Annotated[
        str | None,
        option("--score-column", "NAME", "The column of scores, by heading or by position from 1."),
    ] = None,
    pair_columns: options.PairColumns = None,
    sheet: options.Sheet = None,
    trials_sheet: Annotated[
        str | None,
        option("--trials-sheet", "NAME", "Which sheet holds the trials."),
    ] = None,
    lower_is_same: Annotated[
        bool,
        switch("--lower-is-same", "The scores are distances."),
    ] = False,
    llr: Annotated[
        bool,
        switch("--llr", "The scores are natural log-likelihood ratios, so give their Cllr."),
    ] = False,
    fmr: options.Fmr = None,
    report: options.Report = None,
    force: options.Force = False,
    as_json: options.Json = False,
    costs: CostOptions,
) -> None:
    """Give the error rates of any system's scores."""
    from samewise.cli import summaries
    from samewise.io.score_files import read_scores, read_split_scores

    destinations.check_outputs(
        OutputFile(report, destinations.REPORT),
        inputs=[scores_path, genuine, impostor, trials],
        force=force,
    )

    has_options_for_one_file = any([scores_path, trials, same_label, label_column, score_column, pair_columns])
    if scores_path is not None and genuine is None and impostor is None:
        score_list = read_scores(
            scores_path,
            same_label=same_label,
            trials=trials,
            label_column=label_column,
            score_column=score_column,
            pair_columns=options.split_names(pair_columns),
            sheet=sheet,
            trials_sheet=trials_sheet,
            llr=llr,
        )
    elif genuine is not None and impostor is not None and not has_options_for_one_file:
        score_list = read_split_scores(genuine, impostor, sheet=sheet)
    else:
        raise SamewiseError("give one file of labelled scores, or else only --genuine FILE and --impostor FILE")

    if not lower_is_same and score_list.are_distances():
        note(
            "scores-headed-as-distances",
            f"{score_list.source}: the scores are headed as distances, so lower means more alike.",
        )
        lower_is_same = True
    evaluation = _evaluate_score_list(score_list, lower_is_same=lower_is_same, llr=llr, fmr=fmr, costs=costs)

    if report is not None:
        report_file.write(evaluation, report)
    if as_json:
        output.print_json(_metrics_json(evaluation))
    else:
        summaries.show_full_evaluation(evaluation)


def _evaluate_score_list(
    score_list: "ScoreList", *, lower_is_same: bool, llr: bool, fmr: float | None, costs: CostOptions
) -> "sw.Evaluation":
    """Evaluate the scores of a file, with any spoofing attacks kept apart from the ordinary pairs."""
    ordinary_rows: Bools | slice = slice(None)
    spoof_scores = None
    if score_list.spoof is not None:
        ordinary_rows = ~score_list.spoof
        spoof_scores = score_list.scores[score_list.spoof]

    try:
        return sw.evaluate_scores(
            score_list.same[ordinary_rows],
            score_list.scores[ordinary_rows],
            ids=_side_by_side(score_list.a, score_list.b, ordinary_rows),
            identities=_side_by_side(score_list.identity_a, score_list.identity_b, ordinary_rows),
            lower_is_same=lower_is_same,
            fmr=fmr,
            spoof_scores=spoof_scores,
            llr=llr or score_list.headed_llr,
            false_match_cost=costs.false_match_cost,
            prior=costs.prior,
        )
    except SamewiseError as error:
        # The library was given only arrays, so its message does not name the file.
        raise SamewiseError(f"{score_list.source}: {error}") from error


def _side_by_side(side_a: "Texts | None", side_b: "Texts | None", rows: "Bools | slice") -> "Texts | None":
    """Return the chosen rows of two columns as an array of shape (n, 2), or None if the file lacks either column."""
    import numpy as np

    if side_a is None or side_b is None:
        return None
    both_sides = np.stack([side_a, side_b], axis=1)
    return both_sides[rows]


def _metrics_json(evaluation: "sw.Evaluation") -> dict[str, Any]:
    """Return what --json prints. There is only one result, so its fields are at the top level."""
    whole = evaluation.to_dict()
    return {
        **whole["results"][0],
        "failures": whole["failures"],
        "lower_is_same": whole["lower_is_same"],
        "warnings": whole["warnings"],
    }
