"""Reading any system's scores, with the truth about each pair."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from samewise.core.arrays import Bools, Floats, Texts
from samewise.core.command import option
from samewise.core.diagnostics import note
from samewise.core.errors import SamewiseError
from samewise.core.files import PathLike
from samewise.core.placeholders import are_placeholders
from samewise.core.texts import heading_key
from samewise.io.formats.column import Column
from samewise.io.formats.guards import reading
from samewise.io.formats.registry import SheetChoice
from samewise.io.pair_columns import Sides
from samewise.io.pair_labels import SAME_LABELS, is_label, label_key, read_same, read_spoof, spoofs_if_mixed
from samewise.io.pair_lists import PairTable, read_pair_table
from samewise.io.score_tables import LLR_HEADINGS, SCORE_HEADINGS, ScoreTable
from samewise.io.trial_scores import score_of_each_trial

DISTANCE_WORDS = {"distance", "distances", "dist", "dissimilarity"}


@dataclass(frozen=True, eq=False)
class ScoreList:
    """The score and the label of each pair, with whatever else the file says about it.

    Attributes
    ----------
    scores : ndarray of float64, shape (n,)
        The score of each pair. NaN marks a failure to compare.
    same : ndarray of bool, shape (n,)
        Whether each pair is of one identity.
    a, b : ndarray of str, shape (n,), or None
        The ids of the two samples of each pair.
    identity_a, identity_b : ndarray of str, shape (n,), or None
        The identities of those samples.
    source : str
        What a message calls this list.
    spoof : ndarray of bool, shape (n,), or None
        Which pairs are spoofing attacks, in a list that also has ordinary different pairs.
    headed_distance : bool
        Whether the heading of the scores calls them distances.
    headed_llr : bool
        Whether it calls them log-likelihood ratios.
    """

    scores: Floats
    same: Bools
    a: Texts | None = None
    b: Texts | None = None
    identity_a: Texts | None = None
    identity_b: Texts | None = None
    source: str = "scores"
    spoof: Bools | None = None
    headed_distance: bool = False
    headed_llr: bool = False

    def __len__(self) -> int:
        return len(self.scores)

    def are_distances(self) -> bool:
        """Return whether the scores are headed as distances, and same pairs do have the lower mean.

        The heading alone is not enough, since some vector indexes call an inner product a distance.
        """
        if not self.headed_distance:
            return False
        is_finite = np.isfinite(self.scores)
        same_scores = self.scores[is_finite & self.same]
        different_scores = self.scores[is_finite & ~self.same]
        if len(same_scores) == 0 or len(different_scores) == 0:
            return False
        return bool(same_scores.mean() < different_scores.mean())


def read_scores(
    path: PathLike,
    *,
    same_label: str | None = None,
    trials: PathLike | None = None,
    label_column: str | None = None,
    score_column: str | None = None,
    pair_columns: Sequence[str] = (),
    sheet: str | None = None,
    trials_sheet: str | None = None,
    llr: bool = False,
) -> ScoreList:
    """Read a file of scores, whose truth is in a column of labels, in two columns of identities, or in a pair list.

    Parameters
    ----------
    path : path-like
        A table with one score a row. It may be in the four or five columns of the bob toolkit.
    same_label : str, optional
        The label that means same, if it is not a usual word.
    trials : path-like, optional
        A labelled pair list, if the scores have no labels of their own.
    label_column, score_column : str, optional
        The columns of labels and of scores: by heading, or in a file without a header by position from 1.
    pair_columns : sequence of str
        The columns of `trials`, as for `read_pairs`.
    sheet, trials_sheet : str, optional
        The sheets to read, if `path` or `trials` is a workbook with several tables.
    llr : bool
        Whether to prefer a column that is headed as log-likelihood ratios to any other column of scores.

    Returns
    -------
    ScoreList
    """
    if trials is not None and label_column is not None:
        raise SamewiseError(f"the labels come from {option('trials')}; drop {option('label_column')}")
    if trials is None and pair_columns:
        raise SamewiseError(f"{option('pair_columns')} describes a pair list; give one with {option('trials')}")
    usual_headings: Sequence[str] = SCORE_HEADINGS
    if llr:
        usual_headings = (*LLR_HEADINGS, *SCORE_HEADINGS)

    with reading(Path(path)):
        table = ScoreTable(Path(path), sheet, named=[label_column, score_column])
        column = table.find_scores(score_column, label_column, usual_headings)
        scores = table.read_numbers(column)
        identities = None
        if not (trials or same_label or label_column):
            identities = table.find_identities(column)

        if trials is not None:
            sheet_choice = SheetChoice(trials_sheet, "trials_sheet")
            trial_table = read_pair_table(Path(trials), pair_columns, same_label, sheet_choice)
            score_list = _labelled_by_trials(table, column, trial_table)
        elif identities is not None:
            score_list = _labelled_by_identities(table, column, scores, identities)
        else:
            score_list = _labelled_by_column(table, column, scores, label_column, same_label)

    return _with_heading(score_list, column.name)


def _with_heading(score_list: ScoreList, heading: str) -> ScoreList:
    """Record what the heading of the scores says about their kind."""
    key = heading_key(heading)
    headed_distance = not DISTANCE_WORDS.isdisjoint(key.split("_"))
    return replace(score_list, headed_distance=headed_distance, headed_llr=key in LLR_HEADINGS)


def _labelled_by_trials(table: ScoreTable, score_column: Column, trial_table: PairTable) -> ScoreList:
    """Take the pairs and their labels from a pair list, and look up the score of each."""
    trials = trial_table.pairs
    if trials.same is None:
        raise SamewiseError(f'{trials.source}: the list has no labels; add a column "same" of 1 and 0')
    scores = score_of_each_trial(table, score_column, trial_table)
    return ScoreList(scores, trials.same, trials.a, trials.b, source=table.source, spoof=trials.is_spoof)


def _labelled_by_identities(table: ScoreTable, score_column: Column, scores: Floats, identities: Sides) -> ScoreList:
    """Call a pair the same if its claimed identity is its real one."""
    claimed = identities.a.names()
    real = identities.b.names()
    ids_a, ids_b = _complete_ids(table.find_ids_beside(score_column, identities))
    note(
        "labels-from-identities",
        f'{table.source}: same means that columns "{identities.a.name}" and "{identities.b.name}" agree',
    )

    _refuse_shared_placeholders(identities.a, claimed, real)
    same = claimed == real
    spoof = None
    is_attack = table.read_attacks()
    if is_attack is not None:
        same = same & ~is_attack  # An attack is listed under its victim's identity, but is no same pair.
        spoof = spoofs_if_mixed(is_attack, same)
    _refuse_contradicting_labels(table, same)
    return ScoreList(scores, same, ids_a, ids_b, claimed, real, table.source, spoof)


def _refuse_shared_placeholders(column: Column, claimed: Texts, real: Texts) -> None:
    """Refuse a pair whose identities agree only because both are a placeholder, such as "unknown"."""
    names = list({*claimed.tolist(), *real.tolist()})  # Whether -1 is a placeholder depends on all the other names.
    placeholders = np.array(names, object)[are_placeholders(names)]
    is_false_same = (claimed == real) & np.isin(claimed, placeholders)
    if is_false_same.any():
        row = is_false_same.argmax()
        problem = f'both identities are "{claimed[row]}", which means no label'
        raise column.error(row, f"{problem}; name them or remove the row")


def _refuse_contradicting_labels(table: ScoreTable, same: Bools) -> None:
    """Refuse a column of usual labels that disagrees with the identities, as it does for a spoof of the claimed one."""
    labels = table.find_headed_labels()
    if labels is None:
        return
    texts = labels.texts()
    known = [label for label in set(texts.tolist()) if is_label(label)]
    meaning_same = [label for label in known if label_key(label) in SAME_LABELS]
    disagrees = np.isin(texts, known) & (np.isin(texts, meaning_same) != same)
    if disagrees.any():
        row = disagrees.argmax()
        advice = f"name this column with {option('label_column')} if it is the truth, or else rename it"
        raise labels.error(row, f'"{texts[row]}" disagrees with the identities of this pair; {advice}')


def _complete_ids(id_columns: Sides | None) -> tuple[Texts, Texts] | tuple[None, None]:
    """Return the ids of both sides, unless any of them is missing."""
    if id_columns is None:
        return None, None
    ids_a = id_columns.a.texts()
    ids_b = id_columns.b.texts()
    if (ids_a == "").any() or (ids_b == "").any():
        return None, None
    return ids_a, ids_b


def _labelled_by_column(
    table: ScoreTable, score_column: Column, scores: Floats, label_column: str | None, same_label: str | None
) -> ScoreList:
    """Take the labels from a column of the score file."""
    labels = table.find_labels(score_column, label_column, same_label)
    if labels is None:
        raise SamewiseError(
            f"{table.source}: no column says which pairs are the same; name it with {option('label_column')}, "
            f"or give the labelled pair list with {option('trials')}"
        )
    same = read_same(labels, same_label, f"name the label of same-pairs with {option('same_label')}")
    note(
        "score-columns-chosen",
        f'{table.source}: scores from column "{score_column.name}", labels from column "{labels.name}"',
    )
    score_list = ScoreList(scores, same, source=table.source, spoof=read_spoof(labels, same))

    id_columns = table.find_ids(taken=[score_column, labels])
    if id_columns is None:
        return score_list
    # Two spare columns may be anything, such as an utterance and its kind of attack. Ids occur on both sides.
    if table.find_headed_ids() is None and not id_columns.a.overlaps(id_columns.b):
        return score_list
    return replace(score_list, a=id_columns.a.texts(), b=id_columns.b.texts())


def read_split_scores(genuine: PathLike, impostor: PathLike, *, sheet: str | None = None) -> ScoreList:
    """Read the scores of same pairs from one file, and those of different pairs from another.

    Parameters
    ----------
    genuine, impostor : path-like
        The files of the same pairs' and of the different pairs' scores.
    sheet : str, optional
        The sheet to read in each, if they are workbooks with several tables.

    Returns
    -------
    ScoreList
        The same pairs, followed by the different pairs.
    """
    same_scores, heading = _read_unlabelled(Path(genuine), sheet)
    different_scores, _ = _read_unlabelled(Path(impostor), sheet)
    scores = np.concatenate([same_scores, different_scores])
    same = np.arange(len(scores)) < len(same_scores)
    return _with_heading(ScoreList(scores, same, source=f"{genuine} and {impostor}"), heading)


def _read_unlabelled(path: Path, sheet: str | None) -> tuple[Floats, str]:
    """Return the scores of a file that has no labels, and their heading."""
    with reading(path):
        table = ScoreTable(path, sheet)
        grid = table.grid
        is_cut_at_one_comma = grid.delimiter == "," and not grid.header and len(table.columns) == 2
        if is_cut_at_one_comma and table.columns[1].share(str.isdigit) == 1:
            first_line = ",".join(grid.row(0))
            raise SamewiseError(
                f'{grid.place(0)}: "{first_line}" may be two columns or a decimal comma; '
                "use decimal points, or add a header that names the score column"
            )
        column = table.find_scores()
        return table.read_numbers(column), column.name
