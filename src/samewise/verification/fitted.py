"""A new model together with its held-out scores, from which its report is made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from samewise.core.errors import SamewiseError
from samewise.learners.methods import filling, make_learners
from samewise.learners.names import PLAIN
from samewise.metrics.targets import Target
from samewise.model.model import Model
from samewise.verification.analysis import summarise
from samewise.verification.averaging import average_folds
from samewise.verification.fold_scores import ScoredFold
from samewise.verification.protocols import Protocol
from samewise.verification.results import Evaluation


@dataclass(frozen=True, eq=False)
class Fitted:
    """A new model, with the held-out scores behind its threshold.

    Attributes
    ----------
    model : Model
        The model that `fit` would return.
    protocol : Protocol or None
        The examples, and the folds on which they were tested. It is None if there were no labels.
    scored_folds : list of ScoredFold
        The held-out scores of each fold.
    target : Target
        What the threshold was set for.
    seed : int
        The seed of every random choice.
    """

    model: Model
    protocol: Protocol | None
    scored_folds: list[ScoredFold]
    target: Target
    seed: int

    def evaluation(self) -> Evaluation:
        """Measure the held-out scores, and compare them with the plain distances on the same folds.

        Returns
        -------
        Evaluation
            Its first result is the model's own, at the model's threshold. The plain distances follow. Its
            warnings are those that the model keeps.

        Raises
        ------
        SamewiseError
            If the data has no same pairs.
        """
        model = self.model
        if self.protocol is None:
            raise SamewiseError("a report needs labels; the model can be used without a report")
        if not self.protocol.examples.has_same_pairs():
            raise SamewiseError(
                "a report needs same pairs, but no identity has two vectors; the model can be used without a report"
            )
        baseline_names = [name for name in PLAIN if name != model.method]
        baseline_folds = self._score_baselines(baseline_names, self.protocol)

        target_fmr = None
        if model.operating_point is not None:
            target_fmr = model.operating_point.target_fmr
        names = [model.method, *baseline_names]
        folds_by_method = [self.scored_folds, *baseline_folds]
        evaluation = summarise(self.protocol, names, folds_by_method, target_fmr, self.target.costs, model)

        own_result, *baseline_results = evaluation.results
        notes = tuple(diagnostic.text for diagnostic in model.diagnostics if not diagnostic.is_warning)
        own_result = replace(own_result, notes=notes)
        warnings = tuple(diagnostic.text for diagnostic in model.diagnostics if diagnostic.is_warning)
        return replace(evaluation, results=(own_result, *baseline_results), warnings=warnings)

    def _score_baselines(self, names: Sequence[str], protocol: Protocol) -> list[list[ScoredFold]]:
        """Score the model's folds with each of these plain distances."""
        vectors = protocol.examples.vectors
        learners = make_learners(names, params=None, pca=None, cohort=None, seed=self.seed)
        folds_by_method = []
        for learner in learners:
            learner = filling(learner, vectors, self.seed)
            averaged = average_folds(learner, protocol, self.seed)
            folds_by_method.append(averaged.scored_folds)
        return folds_by_method
