"""Open files of format 1, which named each class by the module that defined it.

Each object becomes version 1 of a tag in the registry, whose own upgrades take it from there. This
module describes files that were written in the past, so it changes only to mend a fault.
"""

import inspect

import numpy as np

from committee.storage.errors import OtherVersion
from committee.storage.registry import State, entry_tagged, removed, renamed
from committee.storage.settings import Settings, is_kept_by_scikit_learn
from committee.storage.state import build
from committee.storage.values import VALUE_TYPES

_TAGS = {
    "committee.analysis.calibration.Calibrated": "calibrated",
    "committee.analysis.calibration.Tempering": "temperature_scaling",
    "committee.analysis.linear.LinearInput": "linear_input",
    "committee.analysis.uncertainty.Conformal": "conformal",
    "committee.analysis.uncertainty.HeldOutErrors": "held_out_errors",
    "committee.auto.estimators.CommitteeClassifier": "committee_classifier",
    "committee.auto.estimators.CommitteeRegressor": "committee_regressor",
    "committee.auto.inputs.Inputs": "dense_encoder",
    "committee.auto.kernels.KernelClassifier": "kernel_ridge_classifier",
    "committee.auto.kernels.KernelRegressor": "kernel_ridge_regressor",
    "committee.auto.kernels.LocalRidges": "local_ridges",
    "committee.auto.kernels.Neighbourhood": "neighbourhood",
    "committee.auto.kernels.NeighboursClassifier": "neighbours_classifier",
    "committee.auto.kernels.NeighboursRegressor": "neighbours_regressor",
    "committee.auto.network.Layers": "layers",
    "committee.auto.network.NetworkClassifier": "network_classifier",
    "committee.auto.network.NetworkRegressor": "network_regressor",
    "committee.auto.oblique.Diagonals": "oblique_booster",
    "committee.auto.oblique.ObliqueClassifier": "oblique_classifier",
    "committee.auto.oblique.ObliqueRegressor": "oblique_regressor",
    "committee.auto.selection.HeldOut": "held_out_fold",
    "committee.auto.smooth.SmoothRule": "dense_predictor",
    "committee.data.files.recipe.Feature": "file_feature",
    "committee.data.files.recipe.Recipe": "file_schema",
    "committee.data.files.records.Column": "file_column",
    "committee.data.files.records.Options": "read_options",
    "committee.data.schema.Schema": "schema",
    "committee.data.targets.Target": "target",
    "committee.engine.trees.Trees": "trees",
    "committee.ensembles.adaboost.AdaBoostClassifier": "adaboost_classifier",
    "committee.ensembles.adaboost.AdaBoostRegressor": "adaboost_regressor",
    "committee.ensembles.bagging.BaggingClassifier": "bagging_classifier",
    "committee.ensembles.bagging.BaggingRegressor": "bagging_regressor",
    "committee.ensembles.blend.BlendClassifier": "blend_classifier",
    "committee.ensembles.blend.BlendRegressor": "blend_regressor",
    "committee.ensembles.blend.ProbabilityPool": "probability_pool",
    "committee.ensembles.blend.Standardiser": "standardiser",
    "committee.ensembles.blend.ValuePool": "value_pool",
    "committee.ensembles.draws.Draws": "draws",
    "committee.ensembles.forest.ExtraTreesClassifier": "extra_trees_classifier",
    "committee.ensembles.forest.ExtraTreesRegressor": "extra_trees_regressor",
    "committee.ensembles.forest.RandomForestClassifier": "forest_classifier",
    "committee.ensembles.forest.RandomForestRegressor": "forest_regressor",
    "committee.ensembles.gradient.GradientBoostingClassifier": "boosting_classifier",
    "committee.ensembles.gradient.GradientBoostingRegressor": "boosting_regressor",
    "committee.ensembles.logitboost.LogitBoostClassifier": "logitboost_classifier",
    "committee.ensembles.out_of_fold.OutOfFold": "out_of_fold",
    "committee.ensembles.quantiles.LeafTargets": "leaf_targets",
    "committee.ensembles.stacking.StackingClassifier": "stacking_classifier",
    "committee.ensembles.stacking.StackingRegressor": "stacking_regressor",
    "committee.ensembles.voting.VotingClassifier": "voting_classifier",
    "committee.ensembles.voting.VotingRegressor": "voting_regressor",
    "committee.members.foreign.ForeignMembers": "external_members",
    "committee.members.rules.WeightedMedian": "weighted_median",
    "committee.members.rules.WeightedSum": "weighted_sum",
    "committee.members.stacked.FittedCombiner": "fitted_combiner",
    "committee.members.stacked.FoldAverageClassifier": "fold_average_classifier",
    "committee.members.stacked.FoldAverageRegressor": "fold_average_regressor",
    "committee.members.stump.DecisionStumpClassifier": "stump_classifier",
    "committee.members.stump.DecisionStumpRegressor": "stump_regressor",
    "committee.members.tree.DecisionTreeClassifier": "tree_classifier",
    "committee.members.tree.DecisionTreeRegressor": "tree_regressor",
    "committee.members.tree_members.TreeMembers": "tree_members",
}

_RENAMED_FIELDS = {
    "dense_encoder": renamed(
        numbers="numeric", gaps="with_missing", ramps="piece_columns", feet="knots"
    ),
    "dense_predictor": renamed(inputs="encoder"),
    "draws": renamed(chances="probabilities"),
    "kernel_ridge_classifier": renamed(shape="kernel"),
    "kernel_ridge_regressor": renamed(shape="kernel"),
    "local_ridges": renamed(shape="kernel"),
    "probability_pool": renamed(sharpness="inverse_temperatures"),
}

# These posed as ensembles with no members.
_SINGLE_MODELS = ("blend_", "kernel_ridge_", "neighbours_", "network_", "oblique_")

# Format 1 held all of an estimator's `__dict__`, with this key for what `set_output` had set.
_OUTPUT_KEY = "_sklearn_output_config"

# The constructors of these set public attributes that are not among their parameters.
_NOT_PARAMETERS = {"Lasso": ("l1_ratio",), "TimeSeriesSplit": ("shuffle", "random_state")}


def class_name_of(tag: str) -> str | None:
    return next((name for name, each in _TAGS.items() if each == tag), None)


def migrate(class_name: str, state: State, subclass: type | None = None) -> object:
    """The object that format 1 stored under this name, or as a user's `subclass` of that class."""
    if class_name.startswith("sklearn."):
        return _scikit_learn(class_name.rpartition(".")[2], state)
    if class_name not in _TAGS:
        raise OtherVersion(f"it holds a {class_name[:200]!r}, which this version does not know")
    tag = _TAGS[class_name]
    if tag in _RENAMED_FIELDS:
        state = _RENAMED_FIELDS[tag](state)
    if tag in ("target", "tree_members", "external_members"):
        return build(tag, removed("classes")(state) | {"task": _task(state["classes"])})
    if tag == "draws":
        return build(tag, state | {"bag_checksum": None})
    if tag == "fitted_combiner":  # It now holds its stack's out-of-fold record, which comes later.
        return removed("classes")(state)
    if tag == "calibrated":  # Only an unfitted clone has no record of its training file.
        return _pipeline(state["estimator"], state) if "reading_" in state else state["estimator"]
    settings = _settings(state)
    state = removed(_OUTPUT_KEY)(state)
    state = {key: each for key, each in state.items() if not is_kept_by_scikit_learn(key, each)}
    if not tag.endswith(("_classifier", "_regressor")):
        return build(tag, state, settings=settings)
    estimator = build(tag, _estimator_state(tag, state), settings=settings, subclass=subclass)
    return _pipeline(estimator, state) if "reading_" in state else estimator


def _scikit_learn(name: str, state: State) -> object:
    tag = f"sklearn:{name}"
    known = inspect.signature(entry_tagged(tag).resolve()).parameters
    parameters, attributes = {}, {}
    for key, value in state.items():
        if key.startswith("_") or key in _NOT_PARAMETERS.get(name, ()):
            continue
        # Format 1 stored defaults too, and those of the parameters due for removal are these.
        is_unset = (isinstance(value, str) and value == "deprecated") or (
            value is None and key not in known
        )
        if key.endswith("_"):
            attributes[key] = value
        elif not is_unset:
            parameters[key] = value
    return build(
        tag, {"parameters": parameters, "attributes": attributes}, settings=_settings(state)
    )


def _settings(state: State) -> Settings:
    output = state.get(_OUTPUT_KEY)
    return {"set_output": output} if isinstance(output, dict) else {}


def _estimator_state(tag: str, state: State) -> State:
    state = removed("reading_", "held_out_errors_")(state)
    if "schema_" in state:
        state["task_"] = _task(state.get("classes_"))
    if "rule_" not in state:  # An unfitted template has only its parameters.
        return state
    if tag.startswith(_SINGLE_MODELS):
        return renamed(rule_="predictor_")(removed("members_")(state))
    if isinstance(combiner := state["rule_"], dict):
        state["rule_"] = build("fitted_combiner", combiner | {"out_of_fold": state["out_of_fold_"]})
    return state


def _pipeline(estimator: object, state: State) -> object:
    """`committee fit` kept these three as attributes of the estimator, or of its calibration."""
    fields = {
        "ensemble": estimator,
        "file_schema": state["reading_"],
        "calibration": state.get("tempering"),
        "held_out_errors": state.get("held_out_errors_"),
    }
    return build("trained_pipeline", fields)


def _task(classes: object) -> object:
    """Format 1 told a regression by its having no classes."""
    if classes is None:
        return build("task", {"kind": "regression", "classes": np.empty(0)})
    return build("task", {"kind": "classification", "classes": classes})


def random_state(name: str, key: object, position: int, has_gauss: int, gauss: float) -> object:
    """Format 1 stored a `RandomState` as NumPy's legacy tuple."""
    state = {"bit_generator": name, "state": {"key": key, "pos": position}}
    return VALUE_TYPES["legacy_generator"].build(state | {"has_gauss": has_gauss, "gauss": gauss})
