"""What an ensemble algorithm may ask of a learner, and what a rule may ask of fitted members."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from committee.data.table import Table
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats


class Members(Protocol):
    """Fitted members, in order. Indexing gives a fitted estimator; slicing gives `Members`.

    A member's output has one row a table row, and one column a class (its probabilities, or with
    `votes` a 1 for the class it predicts) or a regression target.
    """

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any) -> Any: ...

    def __add__(self, later: Any) -> "Members":
        """These members followed by others of the same learner, for `warm_start`."""

    def take(self, positions: Sequence[int] | NDArray[np.intp]) -> "Members":
        """Some of the members, in the order given."""

    def outputs(self, table: Table, votes: bool = False) -> Iterator[Floats]:
        """Each member's output in turn."""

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

    def importances(self) -> Floats:
        """Members by table columns; a row sums to 1, or to 0 for a member that uses no column.

        Raises AttributeError where the members have no importances.
        """


class Draw(NamedTuple):
    """The part of the training table that one member learns from."""

    seed: int  # for the member's own randomness; below 2 ** 31
    counts: NDArray[np.integer] | None = None  # how often each row is drawn; None: all, once
    weight: Floats | None = None  # of one copy of each row
    columns: NDArray[np.intp] | None = None  # None: all


class Fitted(NamedTuple):
    """One member, in a form that only its learner reads, with what it says of training rows."""

    member: Any
    output: NDArray[Any]


class Learner(Protocol):
    """Fits members to one table, which it has prepared once."""

    takes_weights: bool

    def fit_one(self, target: Target, draw: Draw) -> Fitted:
        """Fit a member on all threads. The output is every row's predicted class code or value.

        The caller may reuse the arrays that it passed, and the learner may reuse the output.
        """

    def fit_many(
        self, target: Target, draws: Sequence[Draw], out_of_bag: bool = False, votes: bool = False
    ) -> Iterator[Fitted]:
        """Fit a member a draw, side by side, and yield them in order.

        `draws` may make each draw when it is indexed, which then happens on the worker. With
        `out_of_bag` the output is the member's on the rows drawn 0 times; otherwise it is empty.
        """

    def collect(self, members: Sequence[Any]) -> Members:
        """Put members from `fit_one` or `fit_many` together."""
