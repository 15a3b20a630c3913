"""The stages of `fit` for samples of which none has a label. `label_free.py` does the learning."""

from dataclasses import replace

from samewise.core.diagnostics import Diagnostic, Level, collecting, warn
from samewise.core.errors import SamewiseError
from samewise.io.file_names import refuse_split_data_set
from samewise.learners.base import Learner
from samewise.learners.names import DEFAULT
from samewise.metrics.targets import Target
from samewise.model.model import Model
from samewise.prepare.data_check import Checked, check_unlabelled
from samewise.prepare.examples import Examples, ways_to_give_identities
from samewise.verification.assembly import build_model
from samewise.verification.deployment import compressed_for
from samewise.verification.label_free import learn_without_labels
from samewise.verification.training_overlap import with_pile_traces
from samewise.verification.unlabelled import check_unlabelled_target


def fit_without_labels(
    examples: Examples, learner: Learner, name: str, target: Target, seed: int, may_learn: bool
) -> Model:
    """Fit a model to samples of which none has a label."""
    if name != DEFAULT and learner.learns_from_data:
        replace(examples, given_identities=None).labelled()  # This raises the error that says how to give labels.
    check_unlabelled_target(target)
    if len(examples.vectors) == 0:
        raise SamewiseError(f"{examples.vectors.source}: there are no vectors")
    refuse_split_data_set(examples.vectors)
    vectors = replace(examples.vectors, identities=None)
    with collecting() as about_data:
        warn(
            "no-labels",
            f"{vectors.source}: nothing says which vectors are the same, so the model learns without labels. If you "
            f"have identities, give them ({ways_to_give_identities()}), since only they give measured error rates",
        )
        checked = check_unlabelled(replace(examples, vectors=vectors, given_identities=None))
    with collecting() as about_threshold:
        plain_learner = None if name == DEFAULT else learner
        found = learn_without_labels(checked.examples.vectors, plain_learner, target, seed, may_learn)

    grouped = replace(found.examples, vectors=replace(found.examples.vectors, recipe=vectors.recipe))
    scorer = found.scorer
    if found.has_learned:
        scorer = compressed_for(scorer, grouped, seed)
    model = build_model(scorer, name, Checked(grouped, checked.dense), seed)
    if found.has_learned:
        model = with_pile_traces(model, grouped.vectors.features[:])

    training_notes = (
        Diagnostic("training-data", Level.NOTE, f"Trained on {checked.examples.describe()}."),
        Diagnostic("method-choice", Level.NOTE, found.training_summary),
        *about_data.warnings_for_model(),
    )
    source = Diagnostic("threshold-source", Level.NOTE, found.threshold_summary)
    rule = replace(found.rule, notes=(source, *about_threshold.warnings_for_model()))
    return replace(model, training_notes=training_notes, decision_rule=rule)
