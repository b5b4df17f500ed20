"""The members that a committee may try, and what each stage of their training should cost.

Costs are nominal seconds of one core, from a table's shape alone. They order the work and, without
a time budget, bound it; with one, the clock corrects them.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from committee.data.table import Table
from committee.data.targets import Target
from committee.ensembles.bagging import forest
from committee.ensembles.boosting import gradient
from committee.learners.dense import inputs, kernel_ridge, neighbours, network, oblique

_SECONDS_A_FIT = 0.002
_SECONDS_A_PRODUCT = 2.2e-11  # one multiplication and addition in a matrix product
_WIDE = 200  # columns


class TableShape(NamedTuple):
    """All that the portfolio knows of a table."""

    n_rows: int
    n_columns: int
    row_cells: float  # fewer than the columns in a sparse table
    n_flags: int  # the levels of all categories
    n_classes: int  # 0 in regression

    @classmethod
    def of(cls, table: Table, target: Target) -> Self:
        numbers, n_columns = table.numbers, table.schema.n_columns
        cells = (
            numbers.nnz / table.n_rows + n_columns / 20 if sparse.issparse(numbers) else n_columns
        )
        n_classes = target.task.n_classes
        return cls(table.n_rows, n_columns, cells, int(table.schema.n_levels.sum()), n_classes)

    @property
    def trees_a_round(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def n_inputs(self, n_pieces: int = 0) -> int:
        """About how wide the block of `DenseEncoder` is."""
        plain = self.n_columns + min(self.n_flags, inputs.MOST_FLAGS)
        if plain > inputs.MOST_INPUTS:
            return inputs.N_COMPONENTS
        return plain + min(n_pieces * self.n_columns, inputs.MOST_PIECES)


class Entry(NamedTuple):
    """A member, which trains in stages that each raise one of its parameters."""

    name: str
    family: str
    estimator: Any
    parameter: str
    values: tuple[int, ...]  # one a stage
    work: Callable[[int, int], float]  # from rows and a value to the cost of reaching it
    seconds_a_row: float  # of preparing it, which each stage repeats
    most_rows: int = 2**62

    def cost(self, stage: int, n_rows: int) -> float:
        """Of one stage on one fold."""
        n_rows = min(n_rows, self.most_rows)
        done = self.work(n_rows, self.values[stage - 1]) if stage else 0.0
        repeated = _SECONDS_A_FIT + n_rows * self.seconds_a_row
        return repeated + self.work(n_rows, self.values[stage]) - done


def portfolio(shape: TableShape, absolute_error: bool = False) -> list[Entry]:
    """The first is the one to have if there is time for no other."""
    booster = partial(_booster, shape, absolute_error)
    net = partial(_network, shape, absolute_error)
    return [
        booster("boosting", 0.04, 31, 20, 0.5, subsample=0.8),
        booster("shallow boosting", 0.05, 6, 5, 0.3, subsample=0.7, l2_regularization=1),
        booster("random boosting", 0.05, 31, 5, 0.5, splitter="random", l2_regularization=1),
        booster(
            "deep boosting", 0.04, 64, 3, 0.25, max_depth=7, subsample=0.7, l2_regularization=6
        ),
        booster("random shallow boosting", 0.08, 8, 3, 0.5, splitter="random", l2_regularization=1),
        booster("additive boosting", 0.1, 3, 2, 0.5, subsample=0.8),
        *_forests(shape),
        net("linear", (), 0, 0.02, 0.02),
        net("additive", (), 12, 0.01, 0.05),
        net("network on ramps", (128, 128), 24, 0.01, 0.3, dropout=0.25),
        net("network", (96, 96, 96), 0, 0.012, 0.1),
        net("wide network", (256, 128), 0, 0.012, 0.2, dropout=0.25),
        net("network on few ramps", (128, 128), 6, 0.015, 0.05, dropout=0.1),
        _kernel(shape, "kernel", "laplace"),
        _kernel(shape, "rotating kernel", "laplace", rotates=True),
        _kernel(shape, "gaussian kernel", "gauss"),
        _kernel(shape, "kernel on ramps", "gauss", n_pieces=8),
        _neighbours(shape),
        _oblique(shape, absolute_error, "oblique boosting", 0.04, 24, 10, 0.25, subsample=0.7),
        booster("fine boosting", 0.05, 8, 1, 0.6, max_bins=1024, l2_regularization=0.05),
    ]


def _kind(module: Any, family: str, shape: TableShape) -> Any:
    return getattr(module, family + ("Classifier" if shape.n_classes else "Regressor"))


def _booster(
    shape: TableShape,
    absolute_error: bool,
    name: str,
    rate: float,
    n_leaves: int,
    leaf_rows: int,
    column_share: float,
    **settings: Any,
) -> Entry:
    """Larger tables take longer steps; longer ones grow larger trees, and wider ones smaller."""
    cells = shape.n_rows * shape.row_cells * shape.trees_a_round
    rate = min(0.2, rate * float(np.clip(cells / 1e6, 1, 16)) ** 0.5)
    if shape.n_rows > 50_000:
        n_leaves, leaf_rows = 3 * n_leaves, 4 * leaf_rows
        settings.pop("max_depth", None)
    if shape.n_columns > _WIDE:
        n_leaves, column_share = 2 + n_leaves // 3, column_share * (20 / shape.n_columns) ** 0.5
        settings["max_bins"] = 32
    if absolute_error:
        settings["loss"] = "absolute_error"
    estimator = _kind(gradient, "GradientBoosting", shape)(
        learning_rate=rate,
        max_leaf_nodes=n_leaves,
        min_samples_leaf=min(leaf_rows, 1 + shape.n_rows // 25),
        max_features=max(column_share, min(1.0, 2.5 / shape.n_columns)),
        **settings,
    )

    def work(n_rows: int, n_rounds: int) -> float:
        leaves = min(n_leaves, 1 + n_rows / leaf_rows / 2)
        by_rows = n_rows * (6 + 0.55 * shape.row_cells) * (1 + np.log2(leaves)) / 5.5 * 1e-9
        tree = (
            1e-5 + by_rows * (1 + (n_rows > 100_000)) + leaves * (1 + shape.row_cells / 12) * 1e-6
        )
        return n_rounds * shape.trees_a_round * tree * (1.6 if "splitter" in settings else 1)

    rounds = tuple(round(2.4 / rate * 1.6**stage) for stage in range(10))
    return Entry(name, "boosting", estimator, "n_estimators", rounds, work, shape.row_cells * 1e-8)


def _forests(shape: TableShape) -> Iterator[Entry]:
    """Few trees a fold, since the folds' forests add up, and full trees take room."""
    root = shape.n_columns**0.5
    n_tried = min(shape.n_columns, round(1.5 * root if shape.n_classes else 2.5 * root))
    leaf_rows = 1 + shape.n_rows // (30_000 if shape.n_classes else 4000)
    counts = (50, 100) if shape.n_rows < 5000 else (25, 50)

    def work(n_rows: int, n_trees: int) -> float:
        return n_trees * (
            2e-5 + n_rows * np.log2(1 + n_rows / leaf_rows) * (4 + 3 * n_tried) * 1e-9
        )

    for name, family, least in [
        ("extra trees", "ExtraTrees", leaf_rows),
        ("forest", "RandomForest", leaf_rows + 2),
    ]:
        kind = _kind(forest, family, shape)
        estimator = kind(max_features=n_tried, min_samples_leaf=least)
        yield Entry(name, "forest", estimator, "n_estimators", counts, work, shape.row_cells * 2e-8)


def _seconds_to_read_a_row(shape: TableShape, n_pieces: int = 0) -> float:
    return (min(shape.n_columns, inputs.MOST_COLUMNS) + shape.n_inputs(n_pieces)) * 1.2e-8


def _network(
    shape: TableShape,
    absolute_error: bool,
    name: str,
    hidden: tuple[int, ...],
    n_pieces: int,
    rate: float,
    decay: float,
    dropout: float = 0.0,
) -> Entry:
    estimator = _kind(network, "Network", shape)(
        hidden,
        n_pieces=n_pieces,
        learning_rate=rate,
        weight_decay=decay,
        dropout=dropout,
        absolute_error=absolute_error,
    )
    widths = (shape.n_inputs(n_pieces), *hidden, max(shape.n_classes, 1))
    n_weights = sum(n_in * max(n_out, 8) for n_in, n_out in pairwise(widths))

    def work(n_rows: int, n_cycles: int) -> float:
        step = 2 * n_weights * (network.batch_size(n_rows) + 16) * _SECONDS_A_PRODUCT
        return (2**n_cycles - 1) * network.steps_in_cycle(0, n_rows) * (step + 5e-6)

    family, cycles = ("network", range(1, 9)) if hidden else ("linear", range(2, 7))
    seconds, most_rows = _seconds_to_read_a_row(shape, n_pieces), 50_000_000 // widths[0]
    return Entry(name, family, estimator, "n_cycles", tuple(cycles), work, seconds, most_rows)


def _pair_cost(shape: TableShape, n_pieces: int = 0) -> float:
    return 3e-9 + (shape.n_inputs(n_pieces) + shape.n_classes) * _SECONDS_A_PRODUCT


def _kernel(
    shape: TableShape, name: str, form: str, rotates: bool = False, n_pieces: int = 0
) -> Entry:
    def work(n_rows: int, n_passes: int) -> float:
        size = min(n_rows, kernel_ridge.CELL_ROWS)
        cell = size**2 * (_pair_cost(shape, n_pieces) + size / 6 * _SECONDS_A_PRODUCT)
        return n_passes * (kernel_ridge.count_cells(n_rows) * cell + min(n_rows, 400) ** 2 * 8e-8)

    estimator = _kind(kernel_ridge, "KernelRidge", shape)(form, rotates=rotates, n_pieces=n_pieces)
    seconds = _seconds_to_read_a_row(shape, n_pieces)
    return Entry(name, "kernel", estimator, "n_passes", (1, 2, 3, 4), work, seconds, 50_000)


def _neighbours(shape: TableShape) -> Entry:
    def work(n_rows: int, _: int) -> float:
        return n_rows * min(shape.n_rows / 4, 50_000) * _pair_cost(shape)

    estimator, seconds = _kind(neighbours, "Neighbours", shape)(), _seconds_to_read_a_row(shape)
    return Entry("neighbours", "neighbours", estimator, "n_neighbors", (10,), work, seconds, 20_000)


def _oblique(
    shape: TableShape, absolute_error: bool, name: str, *settings: Any, **more: Any
) -> Entry:
    width = shape.n_inputs() + min(2 * oblique.MOST_PAIRS, shape.n_columns * (shape.n_columns - 1))
    widened = shape._replace(n_columns=width, row_cells=width)
    entry = _booster(widened, absolute_error, name, *settings, **more)
    return entry._replace(
        family="oblique",
        estimator=_kind(oblique, "Oblique", shape)(entry.estimator),
        seconds_a_row=entry.seconds_a_row + _seconds_to_read_a_row(shape),
        most_rows=50_000_000 // width,
    )
