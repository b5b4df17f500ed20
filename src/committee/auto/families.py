"""How each family of candidates adapts its settings to a table, and what its training costs.

The coefficients inside the `training_seconds` functions were fitted by hand to measured times.
"""

from dataclasses import dataclass, replace
from typing import Literal, TypedDict, Unpack

import numpy as np

from committee.auto.candidate import (
    FLOAT32_BYTES,
    FLOAT64_BYTES,
    MAX_FEW_CLASSES,
    Candidate,
    TableShape,
)
from committee.auto.network_cost import NetworkCost
from committee.derived.estimators import DerivedClassifier, DerivedRegressor
from committee.derived.outputs import MAX_OUTPUTS
from committee.derived.screen import count_sampled_rows
from committee.derived.transformer import DerivedFeatures
from committee.ensembles.bagging.forest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from committee.ensembles.boosting.gradient import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from committee.learners.dense.embeddings import (
    MAX_CATEGORY_VECTORS,
    MAX_EMBEDDED_FEATURES,
    MIN_EMBEDDED_LEVELS,
)
from committee.learners.dense.inputs import (
    MAX_DENSE_COLUMNS,
    MAX_INPUTS,
    MAX_ONE_HOT,
    MAX_PIECES,
    MAX_SAMPLED_VALUES,
    MAX_SPARSE_COLUMNS,
    N_COMPONENTS,
)
from committee.learners.dense.kernel_ridge import (
    MAX_CLUSTER_ROWS,
    KernelRidgeClassifier,
    KernelRidgeRegressor,
    count_clusters,
)
from committee.learners.dense.neighbours import NeighboursClassifier, NeighboursRegressor
from committee.learners.dense.network import (
    NetworkClassifier,
    NetworkRegressor,
)
from committee.learners.dense.oblique import MAX_PAIRS, ObliqueClassifier, ObliqueRegressor
from committee.learners.trees.sparse_values import ENTRY, has_many_classes

# These are the nominal seconds of single operations.
_SECONDS_PER_MULTIPLY_ADD = 2.2e-11  # In a matrix product.
_SECONDS_PER_VALUE_FOR_BOOSTING = 1e-8
_SECONDS_PER_VALUE_FOR_FORESTS = 2e-8
_SECONDS_PER_ENCODED_VALUE = 1.2e-8
_SECONDS_PER_LEVEL_IN_LEAF = 1e-8  # Boosting searches all common levels for each leaf's split.
_SECONDS_PER_LEAF_VALUE = 5e-8
_SECONDS_PER_DERIVED_VALUE = 5e-8
_SECONDS_PER_POSITION = 4e-8  # That of a value among the knots or levels of an embedding.
# These two are for learning the principal components of a wide table.
_SECONDS_PER_SAMPLED_VALUE = 5e-8
_SECONDS_PER_PROJECTED_COLUMN = 1.2e-5

# A fit works in this many bytes for each row and class.
_BOOSTING_BYTES_PER_OUTPUT = 60
_DENSE_BYTES_PER_OUTPUT = 16
_KERNEL_BYTES_PER_OUTPUT = 40
_SPLIT_BYTES = 32
_BYTES_PER_DERIVED_VALUE = 12  # These are for the value, and for its share of the keys' tables.
_USUAL_DERIVED_FEATURES = 15

# Boosting's learning rate grows with the root of a table's size, counted in these many values.
_LARGE_TABLE_VALUES = 1e6
_MAX_RELATIVE_TABLE_SIZE = 16
_MAX_LEARNING_RATE = 0.2
_LONG_TABLE_ROWS = 50_000
_WIDE_TABLE_COLUMNS = 200
_WIDE_TABLE_BINS = 32
_USUAL_BINS = 255  # The cost of searching a leaf grows with any more.
_MIN_COLUMNS_PER_SPLIT = 2.5
_N_BOOSTING_STAGES = 10
_FIRST_STAGE_ROUNDS_TIMES_RATE = 2.4
_ROUNDS_GROWTH_PER_STAGE = 1.6
_MAX_ROWS_OF_RARE_LEVEL = (
    10  # Boosting skips the levels with fewer rows, or fewer than half a leaf.
)

# A forest's smallest leaf gets one more row for this many rows of the table.
_ROWS_PER_LEAF_ROW = {"classification": 30_000, "regression": 4000}
# A forest's split chooses among this many times the root of the number of columns.
_COLUMNS_PER_ROOT = {"classification": 1.5, "regression": 2.5}
_SMALL_FOREST_TABLE_ROWS = 5000
_LEAF_ROWS_OVER_MINIMUM = 2  # A leaf has about this many times its minimum of rows.

_MAX_DENSE_VALUES = 50_000_000  # This bounds the rows times the inputs of one dense fit.
# Embeddings shrink, down to this size, so that together they make no more inputs than this.
_MIN_EMBEDDING_SIZE = 2
_MAX_EMBEDDED_INPUTS = 384
_MAX_LINEAR_EMBEDDING_SIZE = 8
_MAX_KERNEL_ROWS = 50_000
_MAX_NEIGHBOURS_ROWS = 20_000


class BoostingOptions(TypedDict, total=False):
    """Further parameters of gradient boosting. Those left out keep their defaults."""

    subsample: float
    l2_regularization: float
    splitter: str
    max_depth: int
    max_bins: int
    loss: str


class NetworkOptions(TypedDict, total=False):
    """Further parameters of a network. Those left out keep their defaults."""

    n_pieces: int
    embedding_size: int
    category_penalty: float
    ensemble_size: int
    optimiser: Literal["adamw", "muon"]
    dropout: float


@dataclass(frozen=True)
class CandidateFactory:
    """Makes candidates for one table, out of settings that suit a table of middling size."""

    shape: TableShape
    absolute_error: bool  # Whether a regressor is to fit the median, if it can.

    def boosting(
        self,
        name: str,
        *,
        learning_rate: float,
        max_leaf_nodes: int,
        min_samples_leaf: int,
        max_features: float,
        **options: Unpack[BoostingOptions],
    ) -> Candidate:
        """A larger table gets a higher rate, a long one larger trees, and a wide one smaller."""
        shape = self.shape
        n_values = shape.n_rows * shape.values_per_row * shape.trees_per_round
        size = float(np.clip(n_values / _LARGE_TABLE_VALUES, 1, _MAX_RELATIVE_TABLE_SIZE))
        learning_rate = min(_MAX_LEARNING_RATE, learning_rate * size**0.5)
        if shape.n_rows > _LONG_TABLE_ROWS:
            max_leaf_nodes *= 3
            min_samples_leaf *= 4
            options.pop("max_depth", None)
        if shape.n_columns > _WIDE_TABLE_COLUMNS:
            max_leaf_nodes = 2 + max_leaf_nodes // 3
            max_features *= (20 / shape.n_columns) ** 0.5
            options["max_bins"] = _WIDE_TABLE_BINS
        if self.absolute_error:
            options["loss"] = "absolute_error"
        estimator_class = self._for_task(GradientBoostingClassifier, GradientBoostingRegressor)
        estimator = estimator_class(
            learning_rate=learning_rate,
            max_leaf_nodes=max_leaf_nodes,
            min_samples_leaf=min(min_samples_leaf, 1 + shape.n_rows // 25),
            max_features=max(max_features, min(1.0, _MIN_COLUMNS_PER_SPLIT / shape.n_columns)),
            **options,
        )

        def training_seconds(n_rows: int, n_rounds: int) -> float:
            n_leaves = min(max_leaf_nodes, 1 + n_rows / min_samples_leaf / 2)
            depth = 1 + np.log2(n_leaves)
            for_rows = n_rows * (6 + 0.55 * shape.values_per_row) * depth / 5.5 * 1e-9
            if n_rows > 100_000:
                for_rows *= 2
            for_leaves = n_leaves * (1 + shape.values_per_row / 12) * 1e-6
            for_leaves *= max(min(options.get("max_bins", 0), n_rows) / _USUAL_BINS, 1)
            min_level_rows = min(min_samples_leaf // 2, _MAX_ROWS_OF_RARE_LEVEL)
            n_levels = shape.count_common_levels(min_level_rows, n_rows)
            for_leaves += n_leaves * n_levels * _SECONDS_PER_LEVEL_IN_LEAF
            seconds = n_rounds * shape.trees_per_round * (1e-5 + for_rows + for_leaves)
            return 1.6 * seconds if options.get("splitter") == "random" else seconds

        def model_bytes(n_rows: int, n_rounds: int) -> float:
            n_leaves = min(max_leaf_nodes, _count_leaves(n_rows, min_samples_leaf))
            return n_rounds * shape.trees_per_round * n_leaves * (_SPLIT_BYTES + FLOAT64_BYTES)

        first_rounds = _FIRST_STAGE_ROUNDS_TIMES_RATE / learning_rate
        return Candidate(
            name=name,
            family="boosting",
            estimator=estimator,
            parameter="n_estimators",
            values=tuple(
                round(first_rounds * _ROUNDS_GROWTH_PER_STAGE**stage)
                for stage in range(_N_BOOSTING_STAGES)
            ),
            training_seconds=training_seconds,
            preparation_seconds_per_row=shape.values_per_row * _SECONDS_PER_VALUE_FOR_BOOSTING,
            max_rows=self._max_rows(_BOOSTING_BYTES_PER_OUTPUT),
            model_bytes=model_bytes,
            is_multithreaded=True,
        )

    def oblique_boosting(
        self,
        name: str,
        *,
        learning_rate: float,
        max_leaf_nodes: int,
        min_samples_leaf: int,
        max_features: float,
        **options: Unpack[BoostingOptions],
    ) -> Candidate:
        """Boosting on the dense inputs, and on the sums and differences of some pairs of them."""
        n_columns = self.shape.n_columns
        width = self._n_dense_inputs() + min(2 * MAX_PAIRS, n_columns * (n_columns - 1))
        widened_shape = TableShape(
            n_rows=self.shape.n_rows,
            n_columns=width,
            values_per_row=width,
            n_levels=0,
            n_classes=self.shape.n_classes,
        )
        widened = replace(self, shape=widened_shape)
        booster = widened.boosting(
            name,
            learning_rate=learning_rate,
            max_leaf_nodes=max_leaf_nodes,
            min_samples_leaf=min_samples_leaf,
            max_features=max_features,
            **options,
        )
        seconds_per_row = booster.preparation_seconds_per_row + self._encoding_seconds_per_row()
        return booster._replace(
            family="oblique",
            estimator=self._for_task(ObliqueClassifier, ObliqueRegressor)(booster.estimator),
            preparation_seconds_per_row=seconds_per_row,
            max_rows=min(_MAX_DENSE_VALUES // width, self._max_rows(_BOOSTING_BYTES_PER_OUTPUT)),
            model_bytes=lambda n_rows, n_rounds: (
                booster.model_bytes(n_rows, n_rounds) + self._projection_bytes()
            ),
            setup_seconds=self._projection_seconds(),
            is_multithreaded=False,
        )

    def derived_boosting(
        self,
        name: str,
        *,
        learning_rate: float,
        max_leaf_nodes: int,
        min_samples_leaf: int,
        max_features: float,
        **options: Unpack[BoostingOptions],
    ) -> Candidate:
        """Boosting on the table, and on those derived features that pass their screen."""
        shape = self.shape
        n_derived = min(shape.values_per_row, _USUAL_DERIVED_FEATURES)
        widened_shape = shape._replace(values_per_row=shape.values_per_row + n_derived)
        booster = replace(self, shape=widened_shape).boosting(
            name,
            learning_rate=learning_rate,
            max_leaf_nodes=max_leaf_nodes,
            min_samples_leaf=min_samples_leaf,
            max_features=max_features,
            **options,
        )
        n_outputs = min(shape.trees_per_round, MAX_OUTPUTS)
        n_sampled = count_sampled_rows(shape.n_rows, shape.values_per_row * n_outputs)
        screening = n_sampled * n_outputs * (6e-6 + 5e-7 * shape.values_per_row)
        screening += 0.015 + 2e-3 * min(shape.n_columns, 100)
        # With one seed, the members of a fold share one screen and one set of features.
        transformer = DerivedFeatures(random_state=0)
        member_class = self._for_task(DerivedClassifier, DerivedRegressor)
        return booster._replace(
            family="derived",
            estimator=member_class(booster.estimator, transformer),
            preparation_seconds_per_row=3 * booster.preparation_seconds_per_row,
            model_bytes=lambda n_rows, n_rounds: n_rows * n_derived * _BYTES_PER_DERIVED_VALUE,
            setup_seconds=screening + shape.n_rows * n_derived * _SECONDS_PER_DERIVED_VALUE,
            may_split_rows=True,
        )

    def extra_trees(self, name: str) -> Candidate:
        estimator_class = self._for_task(ExtraTreesClassifier, ExtraTreesRegressor)
        return self._forest(name, estimator_class, extra_leaf_rows=0)

    def random_forest(self, name: str) -> Candidate:
        estimator_class = self._for_task(RandomForestClassifier, RandomForestRegressor)
        return self._forest(name, estimator_class, extra_leaf_rows=2)

    def _forest(self, name: str, estimator_class: type, extra_leaf_rows: int) -> Candidate:
        """Each fold gets few trees, since the folds' forests add up and full trees take memory."""
        shape = self.shape
        root = shape.n_columns**0.5
        max_features = min(shape.n_columns, round(_COLUMNS_PER_ROOT[shape.task.kind] * root))
        leaf_rows = 1 + shape.n_rows // _ROWS_PER_LEAF_ROW[shape.task.kind]
        min_samples_leaf = leaf_rows + extra_leaf_rows

        def training_seconds(n_rows: int, n_trees: int) -> float:
            depth = np.log2(1 + n_rows / leaf_rows)
            for_splits = n_rows * depth * (4 + 3 * max_features) * 1e-9
            n_values = _count_value_rows(n_rows, min_samples_leaf, shape) * self._n_extra_classes()
            return n_trees * (2e-5 + for_splits + n_values * _SECONDS_PER_LEAF_VALUE)

        def model_bytes(n_rows: int, n_trees: int) -> float:
            split_bytes = _SPLIT_BYTES * _count_leaves(n_rows, min_samples_leaf)
            n_values = _count_value_rows(n_rows, min_samples_leaf, shape) * shape.n_outputs
            value_bytes = FLOAT64_BYTES * n_values
            if has_many_classes(shape.task):  # Sparse leaves have at most an entry for each row.
                value_bytes = min(value_bytes, ENTRY.itemsize * n_rows)
            return n_trees * (split_bytes + value_bytes)

        return Candidate(
            name=name,
            family="forest",
            estimator=estimator_class(max_features=max_features, min_samples_leaf=min_samples_leaf),
            parameter="n_estimators",
            values=(50, 100) if shape.n_rows < _SMALL_FOREST_TABLE_ROWS else (25, 50),
            training_seconds=training_seconds,
            preparation_seconds_per_row=shape.values_per_row * _SECONDS_PER_VALUE_FOR_FORESTS,
            max_rows=shape.n_rows,
            model_bytes=model_bytes,
            is_multithreaded=True,
        )

    def linear(
        self, name: str, *, learning_rate: float, weight_decay: float, category_penalty: float
    ) -> Candidate:
        """A linear model, which learns for each category about as many values as it has outputs."""
        size = np.clip(self.shape.n_outputs, _MIN_EMBEDDING_SIZE, _MAX_LINEAR_EMBEDDING_SIZE)
        return self.network(
            name,
            hidden=(),
            learning_rate=learning_rate,
            weight_decay=weight_decay,
            embedding_size=int(size),
            category_penalty=category_penalty,
        )

    def network(
        self,
        name: str,
        *,
        hidden: tuple[int, ...],
        learning_rate: float,
        weight_decay: float,
        **options: Unpack[NetworkOptions],
    ) -> Candidate:
        """Without hidden layers it is a linear model. Many columns get smaller embeddings."""
        n_pieces = options.get("n_pieces", 0)
        ensemble_size = options.get("ensemble_size", 0)
        embedding_size = options.get("embedding_size", 0)
        n_vectors: list[int] = []
        if embedding_size:
            n_plain, n_vectors = self._embedded_inputs(n_pieces)
            max_size = max(_MAX_EMBEDDED_INPUTS // max(len(n_vectors), 1), _MIN_EMBEDDING_SIZE)
            embedding_size = options["embedding_size"] = min(embedding_size, max_size)
            seconds_per_row = self._encoding_seconds_per_row()
            seconds_per_row += len(n_vectors) * _SECONDS_PER_POSITION
        else:
            n_plain = self._n_dense_inputs(n_pieces)
            seconds_per_row = self._encoding_seconds_per_row(n_pieces)
        cost = NetworkCost(
            widths=(n_plain + embedding_size * len(n_vectors), *hidden, self.shape.n_outputs),
            n_embedded_features=len(n_vectors),
            n_embedding_values=embedding_size * min(sum(n_vectors), MAX_CATEGORY_VECTORS),
            ensemble_size=ensemble_size,
            uses_muon=options.get("optimiser") == "muon",
        )
        estimator = self._for_task(NetworkClassifier, NetworkRegressor)(
            hidden=hidden,
            learning_rate=learning_rate,
            weight_decay=weight_decay,
            absolute_error=self.absolute_error,
            **options,
        )
        family = "network" if hidden else "linear"
        cycles = range(1, 9) if hidden else range(2, 7)
        if ensemble_size > 1:
            # Its members share the rows, so one cycle says little of what it can do.
            family = "network ensemble"
            cycles = cycles[1:]
        max_rows = _MAX_DENSE_VALUES // (n_plain + len(n_vectors))
        return Candidate(
            name=name,
            family=family,
            estimator=estimator,
            parameter="n_cycles",
            values=tuple(cycles),
            training_seconds=cost.training_seconds,
            preparation_seconds_per_row=seconds_per_row,
            max_rows=min(max_rows, self._max_rows(_DENSE_BYTES_PER_OUTPUT)),
            model_bytes=lambda n_rows, _: cost.n_bytes + self._projection_bytes(),
            setup_seconds=self._projection_seconds(),
        )

    def kernel_ridge(
        self,
        name: str,
        *,
        kernel: Literal["laplace", "gauss"],
        rotates: bool = False,
        n_pieces: int = 0,
    ) -> Candidate:
        estimator_class = self._for_task(KernelRidgeClassifier, KernelRidgeRegressor)
        seconds_per_pair = self._seconds_per_pair_of_rows(n_pieces)

        def training_seconds(n_rows: int, n_passes: int) -> float:
            size = min(n_rows, MAX_CLUSTER_ROWS)
            per_system = size**2 * (seconds_per_pair + size / 6 * _SECONDS_PER_MULTIPLY_ADD)
            tuning = min(n_rows, 400) ** 2 * 8e-8
            return n_passes * (count_clusters(n_rows) * per_system + tuning)

        def model_bytes(n_rows: int, _: int) -> float:
            n_system_rows = count_clusters(n_rows) * min(n_rows, MAX_CLUSTER_ROWS)
            n_values = (
                n_rows * self._n_dense_inputs(n_pieces) + n_system_rows * self.shape.n_outputs
            )
            return FLOAT32_BYTES * n_values + self._projection_bytes()

        return Candidate(
            name=name,
            family="kernel",
            estimator=estimator_class(kernel=kernel, rotates=rotates, n_pieces=n_pieces),
            parameter="n_passes",
            values=(1, 2, 3, 4),
            training_seconds=training_seconds,
            preparation_seconds_per_row=self._encoding_seconds_per_row(n_pieces),
            max_rows=min(_MAX_KERNEL_ROWS, self._max_rows(_KERNEL_BYTES_PER_OUTPUT)),
            model_bytes=model_bytes,
            setup_seconds=self._projection_seconds(),
        )

    def neighbours(self, name: str, *, n_neighbors: int) -> Candidate:
        def training_seconds(n_rows: int, _: int) -> float:
            """The cost is that of predicting the fold's test rows."""
            n_test_rows = min(self.shape.n_rows / 4, 50_000)
            return n_rows * n_test_rows * self._seconds_per_pair_of_rows()

        def model_bytes(n_rows: int, _: int) -> float:
            per_row = FLOAT64_BYTES * self._n_dense_inputs() + FLOAT32_BYTES * self.shape.n_outputs
            return n_rows * per_row + self._projection_bytes()

        return Candidate(
            name=name,
            family="neighbours",
            estimator=self._for_task(NeighboursClassifier, NeighboursRegressor)(),
            parameter="n_neighbors",
            values=(n_neighbors,),
            training_seconds=training_seconds,
            preparation_seconds_per_row=self._encoding_seconds_per_row(),
            max_rows=min(_MAX_NEIGHBOURS_ROWS, self._max_rows(_DENSE_BYTES_PER_OUTPUT)),
            model_bytes=model_bytes,
            setup_seconds=self._projection_seconds(),
        )

    def _for_task(self, classifier: type, regressor: type) -> type:
        return classifier if self.shape.task.is_classification else regressor

    def _max_rows(self, bytes_per_output: int) -> int:
        """The rows that one fit has the memory for. Only very many classes make it a limit."""
        return int(self.shape.max_bytes / bytes_per_output / self.shape.n_outputs)

    def _n_extra_classes(self) -> int:
        return max(self.shape.n_classes - MAX_FEW_CLASSES, 0)

    def _n_plain_inputs(self) -> int:
        """About how many columns `DenseEncoder` makes, without pieces and before any projection."""
        max_columns = MAX_SPARSE_COLUMNS if self.shape.is_sparse else MAX_DENSE_COLUMNS
        return min(self.shape.n_columns, max_columns) + min(self.shape.n_levels, MAX_ONE_HOT)

    def _is_projected(self) -> bool:
        return self._n_plain_inputs() > MAX_INPUTS

    def _n_dense_inputs(self, n_pieces: int = 0) -> int:
        """About how many columns `DenseEncoder` makes of the table."""
        if self._is_projected():
            return N_COMPONENTS
        return self._n_plain_inputs() + min(n_pieces * self.shape.n_columns, MAX_PIECES)

    def _embedded_inputs(self, n_pieces: int) -> tuple[int, list[int]]:
        """About how many inputs are not embedded, and how many vectors each of the others has."""
        shape = self.shape
        levels = sorted(count for count in shape.levels_by_column if count >= MIN_EMBEDDED_LEVELS)
        n_vectors = levels[-MAX_EMBEDDED_FEATURES:]
        others = replace(self, shape=shape._replace(n_levels=shape.n_levels - sum(n_vectors)))
        n_numbers = shape.n_columns - len(shape.levels_by_column)
        if n_pieces > 1 and n_numbers <= MAX_EMBEDDED_FEATURES:
            n_vectors += [n_pieces + 1] * n_numbers
        return others._n_dense_inputs(), n_vectors

    def _projection_seconds(self) -> float:
        if not self._is_projected():
            return 0.0
        n_inputs = self._n_plain_inputs()
        n_sampled = min(self.shape.n_rows * n_inputs, MAX_SAMPLED_VALUES)
        return n_sampled * _SECONDS_PER_SAMPLED_VALUE + n_inputs * _SECONDS_PER_PROJECTED_COLUMN

    def _projection_bytes(self) -> int:
        return FLOAT64_BYTES * self._n_plain_inputs() * N_COMPONENTS if self._is_projected() else 0

    def _encoding_seconds_per_row(self, n_pieces: int = 0) -> float:
        n_read = min(self.shape.n_columns, self._n_plain_inputs())
        n_values = n_read + self._n_dense_inputs(n_pieces) + self._n_extra_classes()
        return n_values * _SECONDS_PER_ENCODED_VALUE

    def _seconds_per_pair_of_rows(self, n_pieces: int = 0) -> float:
        """The cost of one distance, and of using it for every class."""
        n_products = self._n_dense_inputs(n_pieces) + self.shape.n_classes
        return 3e-9 + n_products * _SECONDS_PER_MULTIPLY_ADD


def _count_leaves(n_rows: int, min_samples_leaf: int) -> float:
    """About how many leaves a tree of a forest has."""
    return max(n_rows / min_samples_leaf / _LEAF_ROWS_OVER_MINIMUM, 1)


def _count_value_rows(n_rows: int, min_samples_leaf: int, shape: TableShape) -> float:
    """About how many distinct leaves that tree stores. The pure leaves of a class share one."""
    n_leaves = _count_leaves(n_rows, min_samples_leaf)
    has_pure_leaves = shape.n_classes > 0 and min_samples_leaf == 1
    return min(n_leaves, shape.n_classes) if has_pure_leaves else n_leaves
