"""What an ensemble algorithm may ask of a learner, and what a rule may ask of fitted members."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator

from committee.data.schema import Schema
from committee.data.table import Table
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats, Indices, Mask
from committee.engine.tree.trees import Trees

Member = TypeVar("Member")  # One fitted member, in a form that only its learner reads.


class Members(Sequence[BaseEstimator]):
    """Fitted members, in order. Indexing gives a fitted estimator, and slicing gives `Members`.

    A member's output has a row for each row of the table. It has a column for each regression
    target, or for each class: the probability or, with `votes`, 1 for the predicted class.
    """

    @abstractmethod
    def __add__(self, later: Self) -> Self:
        """These members followed by others of the same learner, for `warm_start`."""

    def with_new_levels(self, schema: Schema) -> Self:
        """These members for tables of a schema with more levels, which they treat as missing.

        Estimators need no change, since each reads a table by its own schema.
        """
        return self

    @abstractmethod
    def take(self, positions: Sequence[int] | Indices) -> Self:
        """Some of the members, in the order given."""

    @abstractmethod
    def columns_of(self, index: int) -> Indices | None:
        """The columns of the table that the indexed estimator reads. None means all."""

    @abstractmethod
    def as_trees(self, votes: bool = False) -> Trees | None:
        """The members as one set of our trees over the whole table, or None if they are not."""

    @abstractmethod
    def outputs(self, table: Table, votes: bool = False) -> Iterator[Floats]:
        """Each member's output in turn."""

    @abstractmethod
    def add_outputs(
        self,
        table: Table,
        total: Floats,
        weights: Floats,
        first_columns: NDArray[np.int32],
        votes: bool,
        n_threads: int,
    ) -> None:
        """Add each member's weighted output to `total`, from that member's first column on."""

    @abstractmethod
    def importances(self) -> Floats | sparse.sparray:
        """Members by table columns; a row sums to 1, or to 0 for a member that uses no column.

        Raises AttributeError where the members have no importances.
        """


class Draw(NamedTuple):
    """The part of the training table that one member learns from."""

    seed: int  # It is for the member's own randomness, and below 2 ** 31.
    counts: NDArray[np.integer] | None = None  # How often each row is drawn. None means once.
    weight: Floats | None = None  # The weight of one copy of each row.
    columns: Indices | None = None  # None means all.


class Fitted(NamedTuple, Generic[Member]):
    """One member, with its predictions of training rows."""

    member: Member
    output: Floats


class Learner(Protocol[Member]):
    """Fits members to one table, which it has prepared once."""

    takes_weights: bool

    def fit_one(self, target: Target, draw: Draw) -> Fitted[Member]:
        """Fit a member on all threads. The output is every row's predicted class code or value.

        The caller may reuse the arrays that it passed, and the learner may reuse the output.
        """

    def fit_many(
        self, target: Target, draws: Sequence[Draw], out_of_bag: bool = False, votes: bool = False
    ) -> Iterator[Fitted[Member]]:
        """Fit a member to each draw, side by side, and yield them in order.

        `draws` may make each draw when it is indexed, which then happens on the worker. With
        `out_of_bag` the output is the member's on the rows drawn 0 times; otherwise it is empty.
        """

    def collect(self, members: Sequence[Member]) -> Members:
        """Put members from `fit_one` or `fit_many` together."""


class Predictor(Protocol):
    """The fitted function of a model that has no members, such as a network."""

    def predict(self, table: Table) -> Floats:
        """Probabilities as rows by classes, or values as rows by targets."""


class HeldOutPredictions(NamedTuple):
    """Predictions of rows by models that did not learn from those rows."""

    rows: Indices  # A splitter may leave some rows of the table out, or repeat them.
    predicted: Floats
    source: str  # It is "out of bag", "out of fold" or "new rows".


class OutOfBagPredictor(NamedTuple):
    """Predicts each row of a table like the training table by the members that did not draw it."""

    is_predicted: Mask  # A row that is in every bag has no prediction.
    predict: Callable[[Table], Floats]
