"""The records that an evaluation returns, and their forms as JSON, as a DataFrame and as a table of text."""

import math
from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any

from samewise.core.arrays import Floats, Texts
from samewise.core.errors import SamewiseError
from samewise.core.notebook import TextTable, as_html
from samewise.metrics.calibration import Calibration
from samewise.metrics.measures import Measures
from samewise.metrics.rates import (
    FEW_ERRORS,
    POPULATION_CAVEAT,
    OperatingPoint,
    Rate,
    interval_text,
    p_text,
    percent,
    rate_text,
    target_text,
)
from samewise.metrics.targets import Costs
from samewise.metrics.trials import Trials

if TYPE_CHECKING:
    import pandas as pd

SEEN = "SEEN IDENTITIES"
"""The description of a protocol starts with this if its tests are of identities that were trained on."""

SIGNIFICANCE_LEVEL = 0.05
"""A method beats the baseline only with a p-value under this. It is the usual level, and that of the 95% intervals."""

SCORE_FIELDS = ("threshold", "score")
"""The fields that hold a score, and so change their sign if the scores came as distances."""


@dataclass(frozen=True)
class GroupRates:
    """The error rates within one group or site.

    Attributes
    ----------
    name : str
        The name of the group or site.
    fmr, fnmr : Rate or None
        The false match rate and the false non-match rate. A rate is None if there is no pair of its kind.
    """

    name: str
    fmr: Rate | None
    fnmr: Rate | None


@dataclass(frozen=True)
class Comparison:
    """A paired test of a method's EER against that of the baseline, on the same identities.

    Attributes
    ----------
    baseline : str
        The name of the baseline method.
    difference : float
        The method's EER minus the baseline's. It is negative if the method is better.
    p_value : float
        The probability of so large a difference if the two were equally good.
    """

    baseline: str
    difference: float
    p_value: float


@dataclass(frozen=True)
class Mistake:
    """A pair that got the wrong verdict.

    Attributes
    ----------
    a, b : str
        The ids of its two samples, or else their row numbers.
    same : bool
        Its label. It is True for a false non-match, and False for a false match.
    score : float
        Its score.
    """

    a: str
    b: str
    same: bool
    score: float


@dataclass(frozen=True)
class Suspect:
    """A sample that scores low against the others of its identity, and so may be mislabelled.

    Attributes
    ----------
    id : str
        Its id, or else its row number.
    identity : str
        The identity that it is labelled with.
    mean_score : float
        Its mean score against the other samples of that identity.
    resembles : str or None
        Another identity that it matches, if there is one in its fold.
    """

    id: str
    identity: str
    mean_score: float
    resembles: str | None


@dataclass(frozen=True)
class Result(Measures):
    """The measures of one method on held-out identities. Rates are fractions.

    The EER, the AUC and the accuracy are means over the folds. The other measures pool the folds' pairs.

    Attributes
    ----------
    method : str
        The name of the method.
    operating_point : OperatingPoint
        The rates at a saved model's own threshold, or else at the threshold for the target. Where methods are
        compared, that threshold is for the pooled scores of the folds' models, and does not fit any saved model.
    versus_baseline : Comparison or None
        The test against the baseline. It is None for the baseline itself.
    groups : tuple of GroupRates
        Each group's rates at the threshold of `operating_point`.
    sites : tuple of GroupRates
        Each site's rates at a saved model's threshold, or else at a threshold that was set on the other sites.
    worst : tuple of Mistake
        The most confident false matches, and then the most confident false non-matches.
    notes : tuple of str
        What the method chose.
    listed_fmr : Rate or None
        The FMR on the listed different pairs, if both a list and identities were given. The FMR of
        `operating_point` is then on all different pairs.
    spoofs_accepted : Rate or None
        The share of attacks that reach the threshold of `operating_point`. Attacks count in no other measure.
    trials : Trials or None
        The scored pairs behind the EER.
    exhaustive_trials : Trials or None
        The scored pairs behind the low FMRs, which include all different pairs where identities are known.
    calibration : Calibration or None
        The map from scores to log-likelihood ratios. It is None for scores that another system made.
    log_ratios : ndarray or None
        The natural log-likelihood ratio of each of `trials`, which is what `cllr` measures.
    """

    method: str
    operating_point: OperatingPoint
    versus_baseline: Comparison | None = None
    groups: tuple[GroupRates, ...] = ()
    sites: tuple[GroupRates, ...] = ()
    worst: tuple[Mistake, ...] = ()
    notes: tuple[str, ...] = ()
    listed_fmr: Rate | None = None
    spoofs_accepted: Rate | None = None
    trials: Trials | None = field(default=None, repr=False, compare=False)
    exhaustive_trials: Trials | None = field(default=None, repr=False, compare=False)
    calibration: Calibration | None = field(default=None, repr=False, compare=False)
    log_ratios: Floats | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` or `evaluate_scores` found. `evaluation["plda"]` gives the result of one method.

    Attributes
    ----------
    results : tuple of Result
        One result for each method, in the order asked.
    data : str
        What the data was.
    protocol : str
        How it was tested.
    suspects : tuple of Suspect
        The samples that may be mislabelled.
    failures : int
        How many pairs had no score. They are left out of the rates.
    warnings : tuple of str
        The warnings that arose during the evaluation.
    kind : {"methods", "model", "scores"}
        What was tested. For a model, the first result is the model's own.
    lower_is_same : bool
        Whether the scores came as distances. They are negated here, and `to_dict` gives them their own sign back.
    unusable : int
        How many samples could not be judged, such as failed embeddings and photos that gave no vector. They are left
        out of the rates.
    costs : Costs
        The costs behind each result's `min_dcf`.
    on_seen_identities : bool
        Whether the tests were of identities that were trained on, so that the rates do not hold for new ones.
    sample_ids, identity_names : ndarray of str, or None
        The names behind the numbers in the results' trials, where they are known.

    Examples
    --------
    >>> import samewise as sw
    >>> evaluation = sw.evaluate_scores([True, True, False, False], [0.9, 0.8, 0.3, 0.1])
    >>> evaluation.kind
    'scores'
    >>> float(evaluation["scores"].eer)
    0.0
    """

    results: tuple[Result, ...]
    data: str
    protocol: str
    suspects: tuple[Suspect, ...] = ()
    failures: int = 0
    warnings: tuple[str, ...] = ()
    kind: str = "methods"
    lower_is_same: bool = False
    unusable: int = 0
    costs: Costs = field(default_factory=Costs, repr=False)
    on_seen_identities: bool = field(default=False, repr=False)
    sample_ids: Texts | None = field(default=None, repr=False, compare=False)
    identity_names: Texts | None = field(default=None, repr=False, compare=False)

    @property
    def best(self) -> Result:
        """The result with the lowest EER if that is clearly below the baseline's (p < 0.05), and else the baseline."""
        lowest = min(self.results, key=lambda result: result.eer)
        comparison = lowest.versus_baseline
        if comparison is None or comparison.p_value < SIGNIFICANCE_LEVEL:
            return lowest
        return self[comparison.baseline]

    @property
    def subject(self) -> Result:
        """The result that a report is about: the model's own, or else the best."""
        if self.kind == "model":
            return self.results[0]
        return self.best

    @property
    def has_usable_threshold(self) -> bool:
        """Whether the subject's thresholds apply to scores that the user can get again."""
        return self.kind != "methods"

    def __getitem__(self, method: str) -> Result:
        for result in self.results:
            if result.method == method:
                return result
        raise KeyError(method)

    def result_of(self, method: str | None) -> Result:
        """Return the result of a named method, or by default the one that a report is about."""
        if method is None:
            return self.subject
        names = [result.method for result in self.results]
        if method not in names:
            raise SamewiseError(f'this evaluation has no method "{method}"; it has {", ".join(names)}')
        return self[method]

    def held_out_scores(self, method: str | None = None) -> "pd.DataFrame":
        """Return the scored pairs behind a result, so that it can be validated with other tools.

        Parameters
        ----------
        method : str, optional
            Whose scores to give. By default it is the method that a report is about.

        Returns
        -------
        DataFrame
            One row for each pair. `a` and `b` are the samples' ids, or else their row numbers, and `identity_a` and
            `identity_b` are there if identities were given. Then come `same`, `score`, the natural
            `log_likelihood_ratio`, and `weight`. Where different pairs were too many to keep, a selection stands for
            them, and the weight says for how many each row stands. Otherwise it is 1.

        Examples
        --------
        >>> import samewise as sw
        >>> evaluation = sw.evaluate_scores([True, True, False, False], [0.9, 0.8, 0.3, 0.1])
        >>> evaluation.held_out_scores().columns.tolist()
        ['same', 'score', 'weight']
        """
        import pandas as pd

        result = self.result_of(method)
        trials = result.trials
        assert trials is not None
        columns: dict[str, Any] = {}
        if trials.rows is not None:
            samples = trials.rows if self.sample_ids is None else self.sample_ids[trials.rows]
            columns["a"], columns["b"] = samples.T
        if trials.identities is not None and self.identity_names is not None:
            columns["identity_a"], columns["identity_b"] = self.identity_names[trials.identities].T
        columns["same"] = trials.same
        columns["score"] = -trials.scores if self.lower_is_same else trials.scores
        if result.log_ratios is not None:
            columns["log_likelihood_ratio"] = result.log_ratios
        columns["weight"] = 1.0 if trials.weights is None else trials.weights
        return pd.DataFrame(columns)

    def to_dict(self) -> dict[str, Any]:
        """Return the evaluation as plain values.

        Returns
        -------
        dict
            What the command line prints as JSON. Its key "best" holds the name of the best method.
        """
        sign = -1 if self.lower_is_same else 1
        values = plain(self, sign)
        values["best"] = self.best.method
        return values

    def to_frame(self) -> "pd.DataFrame":
        """Return the main measures as a table.

        Returns
        -------
        DataFrame
            One row for each method. The FMR and the FNMR are those at its operating point.
        """
        import pandas as pd

        return pd.DataFrame([_frame_row(result) for result in self.results])

    def summary_table(self) -> TextTable:
        """Return the table that the command line and notebooks show, with one row for each method."""
        target = target_text(self.subject.at_fmr[0].target_fmr or 0)
        headings = ["method", "EER", "95% interval", f"FNMR at FMR {target}"]
        comparisons = [result.versus_baseline for result in self.results if result.versus_baseline is not None]
        if comparisons:
            headings.append(f"points vs {comparisons[0].baseline}")

        rows = []
        for result in self.results:
            row = [
                result.method,
                percent(result.eer),
                interval_text(*result.eer_interval),
                rate_text(result.at_fmr[0].fnmr),
            ]
            if comparisons:
                row.append(_comparison_text(result.versus_baseline))
            rows.append(row)
        return TextTable(headings, rows)

    def _repr_html_(self) -> str:
        """Return the summary that a notebook shows."""
        subject = self.subject
        title = f"{subject.method}: an equal error rate (EER) of {percent(subject.eer)}"
        lines = []
        if any(result.at_fmr[0].fnmr.few_errors for result in self.results):
            lines.append(f"* fewer than {FEW_ERRORS} errors")
        lines.extend(left_out_text(self))
        lines.append(f"{self.data}; {self.protocol}.")
        lines.extend(f"Warning: {warning}" for warning in self.warnings)
        lines.append(POPULATION_CAVEAT)
        return as_html(title, self.summary_table(), lines)


def left_out_text(evaluation: Evaluation) -> list[str]:
    """Return a sentence for each kind of input that the rates do not cover."""
    sentences = []
    if evaluation.unusable:
        sentences.append(f"Samples that could not be judged ({evaluation.unusable:,}) are left out of these rates.")
    if evaluation.failures:
        sentences.append(f"Pairs with no score ({evaluation.failures:,}) are left out of these rates.")
    return sentences


def plain(value: Any, sign: int = 1) -> Any:
    """Convert nested dataclasses, tuples and lists to values that JSON can hold.

    Fields that are hidden from `repr` are left out. A `Rate` also gets its value, and whether it rests on few errors.
    Scores and thresholds are multiplied by `sign`.
    """
    if isinstance(value, tuple | list):
        return [plain(item, sign) for item in value]
    if not is_dataclass(value):
        return value

    converted: dict[str, Any] = {}
    if isinstance(value, Rate):
        # The value of a rate without pairs is NaN, which JSON cannot hold.
        converted["value"] = value.value if value.pairs else None
        converted["few_errors"] = value.few_errors
    for member in fields(value):
        if member.repr:
            converted[member.name] = plain(getattr(value, member.name), sign)
    for name in SCORE_FIELDS:
        if name in converted:
            converted[name] = sign * converted[name]
    return converted


def _comparison_text(comparison: Comparison | None) -> str:
    """Return the difference in percentage points and its p-value. The baseline itself gets an empty cell."""
    if comparison is None:
        return ""
    return f"{100 * comparison.difference:+.2f}, {p_text(comparison.p_value)}"


def _frame_row(result: Result) -> dict[str, Any]:
    """Return one row of `Evaluation.to_frame`, by column. An unknown value is NaN."""
    eer_low, eer_high = result.eer_interval
    comparison = result.versus_baseline
    return {
        "method": result.method,
        "eer": result.eer,
        "eer_low": eer_low,
        "eer_high": eer_high,
        "fmr": result.operating_point.fmr.value,
        "fnmr": result.operating_point.fnmr.value,
        "auc": result.auc,
        "accuracy": result.accuracy,
        "min_dcf": result.min_dcf,
        "cllr": math.nan if result.cllr is None else result.cllr,
        "min_cllr": result.min_cllr,
        "kl_divergence": result.kl_divergence,
        "p_value": math.nan if comparison is None else comparison.p_value,
    }
