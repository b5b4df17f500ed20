"""Open files of format 1, which named each class by the module that defined it.

Each object becomes version 1 of a tag in the registry, whose own upgrades take it from there. This
module describes files that were written in the past, so it changes only to mend a fault.
"""

from collections.abc import Callable

import numpy as np

from committee.storage.registry import State, renamed

Build = Callable[[str, State], object]  # from a tag and its state at version 1 to the object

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


def migrate(class_name: str, state: State, build: Build) -> object:
    """The object that format 1 stored under this name, with this state."""
    if class_name.startswith("sklearn."):
        return build(f"sklearn:{class_name.rpartition('.')[2]}", state)
    if class_name not in _TAGS:
        raise LookupError(f"{class_name[:200]!r} is not a class that a model may hold")
    tag = _TAGS[class_name]
    if tag in _RENAMED_FIELDS:
        state = _RENAMED_FIELDS[tag](state)
    if tag in ("target", "tree_members", "external_members"):
        return build(tag, _without(state, "classes") | {"task": _task(state["classes"], build)})
    if tag == "fitted_combiner":  # It now holds its stack's out-of-fold record, which comes later.
        return _without(state, "classes")
    if tag == "calibrated":
        return _pipeline(state["estimator"], state, build)
    if not tag.endswith(("_classifier", "_regressor")):
        return build(tag, state)
    estimator = build(tag, _estimator_state(tag, state, build))
    return _pipeline(estimator, state, build) if "reading_" in state else estimator


def _estimator_state(tag: str, state: State, build: Build) -> State:
    state = _without(state, "reading_", "held_out_errors_")
    if "schema_" in state:
        state["task_"] = _task(state.get("classes_"), build)
    if "rule_" not in state:  # An unfitted template has only its parameters.
        return state
    if tag.startswith(_SINGLE_MODELS):
        return renamed(rule_="predictor_")(_without(state, "members_"))
    if isinstance(combiner := state["rule_"], dict):
        state["rule_"] = build("fitted_combiner", combiner | {"out_of_fold": state["out_of_fold_"]})
    return state


def _pipeline(estimator: object, state: State, build: Build) -> object:
    """`committee fit` kept these three as attributes of the estimator, or of its calibration."""
    fields = {
        "estimator": estimator,
        "file_schema": state["reading_"],
        "calibration": state.get("tempering"),
        "held_out_errors": state.get("held_out_errors_"),
    }
    return build("trained_pipeline", fields)


def _task(classes: object, build: Build) -> object:
    """Format 1 told a regression by its having no classes."""
    if classes is None:
        return build("task", {"kind": "regression", "classes": np.empty(0)})
    return build("task", {"kind": "classification", "classes": classes})


def _without(state: State, *names: str) -> State:
    return {name: value for name, value in state.items() if name not in names}
