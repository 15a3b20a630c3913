"""What is public in Python. The reference page shows it, and tests/test_public_interface.py pins it.

The public names are those in the `__all__` of `MODULES`. A member of a class is public only if `MEMBERS` lists it.
"""

import inspect
from collections.abc import Callable
from typing import Any

import samewise as sw
from samewise.core.pairs import PairList
from samewise.identification.gallery_intake import Added
from samewise.identification.gallery_listing import GalleryStatus
from samewise.identification.gallery_models import Refit
from samewise.identification.grouping import Grouping
from samewise.identification.matches import Matches
from samewise.identification.search_rates import SearchRates
from samewise.photos.embedding import Embedded
from samewise.photos.outcomes import Face, Skipped
from samewise.verification.fitted import Fitted
from samewise.verification.results import Comparison, GroupRates, Mistake, Result, Suspect
from samewise.verification.untrained import Verdict

MODULES = (sw, sw.metrics, sw.plots)

_ESTIMATOR = "fit fit_pairs compare compare_pairs compare_all score save model_ rank_"
_EMBEDDING = f"{_ESTIMATOR} transform fit_transform get_feature_names_out"
_METRIC = f"{_EMBEDDING} get_mahalanobis_matrix"
_INCREMENTAL = f"{_METRIC} partial_fit partial_fit_pairs fit_statistics"
_ITERATIVE = f"{_METRIC} n_iter_ converged_"

MEMBERS: dict[type, str] = {
    # Models
    sw.Model: """
        method width threshold operating_point log_likelihood_ratio_bounds notes feature_names recipe
        check compare compare_pairs compare_all verify probability log_likelihood_ratio compare_sets
        query_vectors gallery_vectors save
    """,
    sw.SetComparison: "score threshold same log_likelihood_ratio at_bound counts reason",
    Fitted: "model protocol seed evaluation",
    # Evaluations
    sw.Evaluation: """
        results best subject suspects failures unusable warnings data protocol kind lower_is_same
        held_out_scores to_frame to_dict
    """,
    Result: """
        method notes eer eer_interval fold_eers auc accuracy min_dcf cllr min_cllr kl_divergence n_same n_different
        operating_point at_eer at_fmr versus_baseline groups sites listed_fmr spoofs_accepted worst calibration
    """,
    Comparison: "baseline difference p_value",
    GroupRates: "name fmr fnmr",
    Mistake: "a b same score",
    Suspect: "id identity mean_score resembles",
    sw.metrics.OperatingPoint: "threshold target_fmr fmr fnmr confidence",
    sw.metrics.Rate: "value errors pairs low high few_errors",
    # Searches and groups
    Matches: """
        identities scores rows ids threshold unknown_threshold verdicts decisions reasons rates query_ids to_frame
    """,
    SearchRates: "rank_k mean_average_precision fnir fpir measured_threshold unusable",
    Grouping: "labels confidence threshold ids precision recall reasons to_frame",
    # Galleries
    sw.Gallery: """
        model identities
        create enrol add verify compare identify
        status count samples vectors picture to_frame
        suggest candidates misfiled lookalikes
        assign reject rename merge undo remove remove_samples
        set_model refit backup
    """,
    GalleryStatus: "n_identities n_samples n_unnamed keeps_pictures is_provisional last_correction revision",
    Added: "n_done n_given numbers skipped",
    Refit: "replaced recalibrated before after eer_before eer_after n_identities",
    # Photos
    Embedded: "vectors skipped several_faces faces",
    Face: "photo box score",
    Skipped: "id reason",
    Verdict: "same score threshold notes",
    # Files
    sw.Vectors: "features ids identities columns recipe source feature_names",
    PairList: "a b same folds source rows",
    # Estimators
    sw.Auto: f"{_ESTIMATOR} summary_",
    sw.Cosine: _EMBEDDING,
    sw.Euclidean: _METRIC,
    sw.PLDA: _EMBEDDING,
    sw.RidgePLDA: _EMBEDDING,
    sw.KernelPLDA: _EMBEDDING,
    sw.ScoreNorm: _ESTIMATOR,
    sw.Mahalanobis: _INCREMENTAL,
    sw.KISSME: _INCREMENTAL,
    sw.XQDA: _INCREMENTAL,
    sw.SILD: _INCREMENTAL,
    sw.RMML: _INCREMENTAL,
    sw.ECML: _EMBEDDING,
    sw.RCA: _METRIC,
    sw.LFDA: _METRIC,
    sw.ITML: _ITERATIVE,
    sw.LDML: _ITERATIVE,
    sw.LMNN: _ITERATIVE,
    sw.NCA: _ITERATIVE,
    sw.MMC: _ITERATIVE,
    sw.SDML: _ITERATIVE,
    sw.LSML: f"{_ITERATIVE} fit_triplets fit_quadruplets",
    sw.SCML: f"{_ITERATIVE} fit_triplets",
    sw.ECSL: f"{_ESTIMATOR} n_iter_ converged_ fit_graded",
    sw.Statistics: "width from_identities from_pairs save load",
    # Errors and warnings
    sw.SamewiseError: "",
    sw.UnusableSampleError: "reason",
    sw.NoFaceError: "reason",
    sw.NoSuchNameError: "",
    sw.NoSuchSampleError: "",
    sw.NameTakenError: "",
    sw.EmptyGalleryError: "",
    sw.GalleryLockedError: "",
    sw.DamagedGalleryError: "",
    sw.SamewiseWarning: "code",
}
"""Every public class with its public members, in the order in which the page shows them."""

ESTIMATORS = [kind for kind in MEMBERS if hasattr(kind, "fit")]

CONSTRUCTED = [sw.Gallery, sw.Vectors, *ESTIMATORS]
"""The classes that a user calls. Objects of the other classes come only from Samewise."""


def exported() -> dict[str, Any]:
    """Return the functions and classes that a user can import, by their full names."""
    values = {f"{module.__name__}.{name}": getattr(module, name) for module in MODULES for name in module.__all__}
    return {name: value for name, value in values.items() if not inspect.ismodule(value)}


def members_of(kind: type) -> list[str]:
    """Return the names of the public members of a class."""
    return MEMBERS[kind].split()


def methods_of(kind: type) -> list[str]:
    """Return the names of the public methods of a class."""
    return [name for name in members_of(kind) if inspect.isroutine(getattr(kind, name, None))]


def is_from_scikit_learn(kind: type, member: str) -> bool:
    """Return whether a method is inherited from scikit-learn, whose versions describe it differently."""
    return getattr(kind, member).__module__.startswith("sklearn.")


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Return the public parameters of a function or a class, with their defaults and without annotations."""
    parameters = [
        parameter for parameter in inspect.signature(function).parameters.values() if parameter.name != "self"
    ]
    if function is sw.Vectors:
        # Its constructor takes every field, and some of those are internal.
        parameters = [parameter for parameter in parameters if parameter.name in members_of(sw.Vectors)]
    return inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
