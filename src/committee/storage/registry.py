"""The classes that a model file may hold, each under a short tag that never changes.

A file stores an object as its tag, the version of its state, and the state. The tag says nothing of
where the class is defined, so code can be moved or renamed by editing its path here.

When a class gains, loses or renames a parameter, field or fitted attribute, append an upgrade to
its entry. That raises its version, and turns the states in older files into the new one::

    _ours("forest_regressor", path, added(min_gain=0.0))

Upgrades are never edited or reordered once released. A test fails if one is missing.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from importlib import import_module

from committee.data.parsing.value_format import ValueFormat
from committee.data.records import is_record
from committee.storage.errors import OtherVersion
from committee.storage.upgrades import levels_to_encoders

State = dict[str, object]
Upgrade = Callable[[State], State]

# An external object may hold one of these methods of our estimators, as a function.
STORED_METHODS = (
    "apply",
    "decision_function",
    "predict",
    "predict_log_proba",
    "predict_proba",
    "transform",
)


@dataclass(frozen=True)
class StoredClass:
    """The class is named by its path, so that loading a model imports only what it needs."""

    tag: str
    path: str
    upgrades: tuple[Upgrade, ...] = ()  # The first turns version 1 into version 2, and so on.

    @property
    def version(self) -> int:
        return 1 + len(self.upgrades)

    @property
    def is_ours(self) -> bool:
        return self.path.startswith("committee.")

    def resolve(self) -> type:
        module, _, name = self.path.rpartition(".")
        try:
            return getattr(import_module(module), name)
        except AttributeError as error:
            raise ImportError(f"{self.path} cannot be imported: {error}") from error

    def upgrade(self, state: State, version: int) -> State:
        """The state of any earlier version, as that of the present one."""
        for upgrade in self.upgrades[version - 1 :]:
            state = upgrade(state)
        return state


def added(**values: object) -> Upgrade:
    """The upgrade for new names. Give the values that keep the old behaviour.

    A fitted attribute is added only to a fitted estimator.
    """

    def upgrade(state: State) -> State:
        is_fitted = any(name.endswith("_") for name in state)
        new = {name: value for name, value in values.items() if is_fitted or not name.endswith("_")}
        return deepcopy(new) | state

    return upgrade


def renamed(**new_names: str) -> Upgrade:
    """The upgrade for names that changed, given as `old="new"`."""
    return lambda state: {new_names.get(name, name): value for name, value in state.items()}


def removed(*names: str) -> Upgrade:
    """The upgrade for names that are no longer stored."""
    return lambda state: {name: value for name, value in state.items() if name not in names}


def _with_value_format(state: State) -> State:
    """Three fields of a file's column became one record, which reads the forms known until then."""
    mark, day_first = state.get("decimal"), state.get("day_first")
    value_format = None
    if state.get("kind") == "number":
        unit = "%" if state.get("percent") else ""
        value_format = ValueFormat("number", None if mark is None else str(mark), unit, basic=True)
    elif state.get("kind") == "date":
        order = None if day_first is None else bool(day_first)
        value_format = ValueFormat("date", day_first=order, basic=True)
    return removed("decimal", "percent", "day_first")(state) | {"format": value_format}


def _ours(tag: str, path: str, *upgrades: Upgrade) -> StoredClass:
    return StoredClass(tag, f"committee.{path}", upgrades)


def _scikit_learn(path: str) -> StoredClass:
    return StoredClass(f"sklearn:{path.rpartition('.')[2]}", f"sklearn.{path}")


_ESTIMATORS = [
    _ours(
        "adaboost_classifier",
        "ensembles.boosting.adaboost.AdaBoostClassifier",
        added(probabilities="raw"),
        added(fingerprints_=()),
        added(column_kinds=None),
    ),
    _ours(
        "adaboost_regressor",
        "ensembles.boosting.adaboost.AdaBoostRegressor",
        added(fingerprints_=()),
        added(column_kinds=None),
    ),
    _ours(
        "bagging_classifier",
        "ensembles.bagging.bagging.BaggingClassifier",
        added(fingerprints_=()),
        added(column_kinds=None),
    ),
    _ours(
        "bagging_regressor",
        "ensembles.bagging.bagging.BaggingRegressor",
        added(fingerprints_=()),
        added(column_kinds=None),
    ),
    _ours("blend_classifier", "ensembles.stacking.blend.BlendClassifier", added(corrects=True)),
    _ours(
        "blend_regressor",
        "ensembles.stacking.blend.BlendRegressor",
        added(loss="squared_error", corrects=True),
        added(alpha=0.9, min_value=None),
    ),
    _ours(
        "boosting_classifier",
        "ensembles.boosting.gradient.GradientBoostingClassifier",
        added(fingerprints_=()),
        added(unshifted_base_=None),
        added(column_kinds=None),
        added(chosen_params_={}),
    ),
    _ours(
        "boosting_regressor",
        "ensembles.boosting.gradient.GradientBoostingRegressor",
        added(fingerprints_=()),
        added(unshifted_base_=None),
        added(column_kinds=None),
        added(chosen_params_={}),
    ),
    _ours(
        "committee_classifier",
        "auto.estimators.CommitteeClassifier",
        added(fingerprints_=()),
        added(extra_members=None, monotonic_cst=None),
        added(column_kinds=None),
    ),
    _ours(
        "committee_regressor",
        "auto.estimators.CommitteeRegressor",
        added(fingerprints_=()),
        added(alpha=None, extra_members=None, monotonic_cst=None),
        added(column_kinds=None),
        renamed(alpha="quantile"),
    ),
    _ours("conformal", "analysis.conformal_prediction.Conformal"),
    _ours("derived_classifier", "derived.estimators.DerivedClassifier"),
    _ours("derived_features", "derived.transformer.DerivedFeatures"),
    _ours("derived_regressor", "derived.estimators.DerivedRegressor"),
    _ours(
        "extra_trees_classifier",
        "ensembles.bagging.forest.ExtraTreesClassifier",
        added(fingerprints_=()),
        added(column_kinds=None),
    ),
    _ours(
        "extra_trees_regressor",
        "ensembles.bagging.forest.ExtraTreesRegressor",
        added(fingerprints_=()),
        added(column_kinds=None),
    ),
    _ours(
        "fold_average_classifier",
        "ensembles.stacking.fold_average.FoldAverageClassifier",
        added(fingerprints_=()),
    ),
    _ours(
        "fold_average_regressor",
        "ensembles.stacking.fold_average.FoldAverageRegressor",
        added(fingerprints_=()),
    ),
    _ours(
        "forest_classifier",
        "ensembles.bagging.forest.RandomForestClassifier",
        added(fingerprints_=()),
        added(column_kinds=None),
    ),
    _ours(
        "forest_regressor",
        "ensembles.bagging.forest.RandomForestRegressor",
        added(fingerprints_=()),
        added(column_kinds=None),
    ),
    _ours("kernel_ridge_classifier", "learners.dense.kernel_ridge.KernelRidgeClassifier"),
    _ours("kernel_ridge_regressor", "learners.dense.kernel_ridge.KernelRidgeRegressor"),
    _ours("label_encoded_classifier", "learners.external.label_encoding.LabelEncodedClassifier"),
    _ours("linear_input", "learners.dense.linear.LinearInput"),
    _ours(
        "logitboost_classifier",
        "ensembles.boosting.logitboost.LogitBoostClassifier",
        added(probabilities="raw"),
        added(fingerprints_=()),
        added(column_kinds=None),
    ),
    _ours("neighbours_classifier", "learners.dense.neighbours.NeighboursClassifier"),
    _ours("neighbours_regressor", "learners.dense.neighbours.NeighboursRegressor"),
    _ours(
        "network_classifier",
        "learners.dense.network.NetworkClassifier",
        added(embedding_size=0, ensemble_size=0, optimiser="adamw", category_penalty=0.0),
    ),
    _ours(
        "network_regressor",
        "learners.dense.network.NetworkRegressor",
        added(embedding_size=0, ensemble_size=0, optimiser="adamw", category_penalty=0.0),
    ),
    _ours("oblique_classifier", "learners.dense.oblique.ObliqueClassifier"),
    _ours("oblique_regressor", "learners.dense.oblique.ObliqueRegressor"),
    _ours(
        "stacking_classifier",
        "ensembles.stacking.stacking.StackingClassifier",
        added(fingerprints_=()),
        added(column_kinds=None),
    ),
    _ours(
        "stacking_regressor",
        "ensembles.stacking.stacking.StackingRegressor",
        added(loss="squared_error"),
        added(fingerprints_=()),
        added(alpha=0.9),
        added(column_kinds=None),
    ),
    _ours(
        "stump_classifier",
        "learners.trees.stump.DecisionStumpClassifier",
        added(fingerprints_=()),
        added(column_kinds=None),
    ),
    _ours(
        "stump_regressor",
        "learners.trees.stump.DecisionStumpRegressor",
        added(fingerprints_=()),
        added(column_kinds=None),
    ),
    _ours("trained_pipeline", "pipeline.TrainedPipeline"),
    _ours(
        "tree_classifier",
        "learners.trees.decision_tree.DecisionTreeClassifier",
        added(fingerprints_=()),
        added(column_kinds=None),
    ),
    _ours(
        "tree_regressor",
        "learners.trees.decision_tree.DecisionTreeRegressor",
        added(fingerprints_=()),
        added(column_kinds=None),
    ),
    _ours(
        "voting_classifier",
        "ensembles.stacking.voting.VotingClassifier",
        added(fingerprints_=()),
        added(column_kinds=None),
    ),
    _ours(
        "voting_regressor",
        "ensembles.stacking.voting.VotingRegressor",
        added(fingerprints_=()),
        added(column_kinds=None),
    ),
]

_RECORDS = [
    _ours("category_encoder", "data.encoders.category.CategoryEncoder"),
    _ours("dense_encoder", "learners.dense.inputs.DenseEncoder", added(positions=None)),
    _ours("dense_predictor", "learners.dense.base.DensePredictor"),
    _ours("derivation", "derived.derivation.Derivation"),
    _ours("derived_arithmetic", "derived.formulas.Arithmetic"),
    _ours("derived_lookup", "derived.derivation.Lookup"),
    _ours("derived_members", "derived.members.DerivedMembers"),
    _ours("derived_statistic", "derived.formulas.Statistic"),
    _ours("draws", "ensembles.bagging.draws.Draws"),
    _ours("embeddings", "learners.dense.embeddings.Embeddings"),
    _ours("external_members", "learners.external.members.EstimatorMembers"),
    _ours(
        "file_column",
        "io.records.FileColumn",
        added(durations="counted"),
        _with_value_format,
        added(encoder=None),
        added(is_plain=True),
    ),
    _ours("file_feature", "io.file_schema.Feature"),
    _ours("file_schema", "io.file_schema.FileSchema"),
    _ours("fingerprint", "data.fingerprint.Fingerprint"),
    _ours("fitted_combiner", "ensembles.stacking.combiner.FittedCombiner", added(steps=None)),
    _ours("held_out_errors", "analysis.conformal_prediction.HeldOutErrors"),
    _ours("held_out_fold", "auto.selection.HeldOutFold"),
    _ours("id_encoder", "data.encoders.text.IdEncoder"),
    _ours("layers", "learners.dense.layers.Layers", added(scales=(), embeddings=None)),
    _ours("leaf_targets", "ensembles.bagging.quantiles.LeafTargets"),
    _ours("local_ridges", "learners.dense.kernel_ridge.LocalRidges"),
    _ours("neighbourhood", "learners.dense.neighbours.Neighbourhood"),
    _ours("oblique_booster", "learners.dense.oblique.ObliqueBooster"),
    _ours("out_of_fold", "ensembles.stacking.out_of_fold.OutOfFold", added(repeats=None)),
    _ours("position_encoder", "learners.dense.embeddings.PositionEncoder"),
    _ours("probability_pool", "ensembles.stacking.blend.ProbabilityPool"),
    _ours("read_options", "io.records.ReadOptions", added(kinds=())),
    _ours("repeats", "ensembles.stacking.repeats.Repeats"),
    _ours("schema", "data.schema.Schema", added(times=None), levels_to_encoders),
    _ours("score_calibration", "core.rules.calibration.ScoreCalibration"),
    _ours("standardiser", "learners.dense.standardiser.Standardiser"),
    _ours("target", "data.targets.Target"),
    _ours("task", "data.task.Task"),
    _ours("temperature_scaling", "analysis.calibration.TemperatureScaling"),
    _ours("text_scorer", "data.text.scorer.TextScorer"),
    _ours("text_encoder", "data.encoders.text.TextEncoder"),
    _ours("tree_members", "learners.trees.members.TreeMembers", added(sparse_values=None)),
    _ours("trees", "engine.tree.trees.Trees"),
    _ours("value_format", "data.parsing.value_format.ValueFormat", added(from_numbers=False)),
    _ours("value_encoder", "data.encoders.values.ValueEncoder"),
    _ours("value_pool", "ensembles.stacking.blend.ValuePool", added(min_value=None)),
    _ours("weighted_median", "core.rules.weighted_median.WeightedMedian"),
    _ours("weighted_sum", "core.rules.weighted_sum.WeightedSum", added(calibration=None)),
]

# These predict through NumPy alone, which checks every shape and index. Estimators whose compiled
# code trusts their arrays (trees, kernel machines, neighbours) must never be added.
_SCIKIT_LEARN = [
    _scikit_learn("discriminant_analysis.LinearDiscriminantAnalysis"),
    _scikit_learn("dummy.DummyClassifier"),
    _scikit_learn("dummy.DummyRegressor"),
    _scikit_learn("frozen.FrozenEstimator"),
    _scikit_learn("linear_model.ElasticNet"),
    _scikit_learn("linear_model.Lasso"),
    _scikit_learn("linear_model.LinearRegression"),
    _scikit_learn("linear_model.LogisticRegression"),
    _scikit_learn("linear_model.Ridge"),
    _scikit_learn("linear_model.RidgeCV"),
    _scikit_learn("model_selection.GroupKFold"),
    _scikit_learn("model_selection.GroupShuffleSplit"),
    _scikit_learn("model_selection.KFold"),
    _scikit_learn("model_selection.LeaveOneGroupOut"),
    _scikit_learn("model_selection.LeaveOneOut"),
    _scikit_learn("model_selection.LeavePGroupsOut"),
    _scikit_learn("model_selection.LeavePOut"),
    _scikit_learn("model_selection.PredefinedSplit"),
    _scikit_learn("model_selection.RepeatedKFold"),
    _scikit_learn("model_selection.RepeatedStratifiedKFold"),
    _scikit_learn("model_selection.ShuffleSplit"),
    _scikit_learn("model_selection.StratifiedGroupKFold"),
    _scikit_learn("model_selection.StratifiedKFold"),
    _scikit_learn("model_selection.StratifiedShuffleSplit"),
    _scikit_learn("model_selection.TimeSeriesSplit"),
    _scikit_learn("naive_bayes.GaussianNB"),
    _scikit_learn("pipeline.Pipeline"),
    _scikit_learn("preprocessing.MinMaxScaler"),
    _scikit_learn("preprocessing.StandardScaler"),
    _scikit_learn("svm.LinearSVC"),
    _scikit_learn("svm.LinearSVR"),
]

ENTRIES = (*_ESTIMATORS, *_RECORDS, *_SCIKIT_LEARN)
BY_TAG = {each.tag: each for each in ENTRIES}
_BY_NAME = {each.path.rpartition(".")[2]: each for each in ENTRIES}


def entry_of(cls: type) -> StoredClass | None:
    """The entry of the class or, for a user's subclass, of our estimator that it extends."""
    if cls.__module__.startswith("committee.storage."):  # These add checks to a stored class.
        cls = cls.__mro__[1]
    is_users = not cls.__module__.startswith("committee.")
    for base in cls.__mro__:
        entry = _BY_NAME.get(base.__name__)
        if entry is None or entry.resolve() is not base:
            continue
        if base is cls or (is_users and entry.is_ours and not is_record(base)):
            return entry
    return None


def entry_tagged(tag: str, version: int = 1) -> StoredClass:
    if tag not in BY_TAG:
        raise OtherVersion(f"it holds a {tag[:80]!r}, which this version does not know")
    entry = BY_TAG[tag]
    if version > entry.version:
        raise OtherVersion(
            f"its {tag!r} has version {version}, and this one reads up to {entry.version}"
        )
    return entry
