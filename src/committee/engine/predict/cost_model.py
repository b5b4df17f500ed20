"""Choose between the scorers by what they would cost. Costs are in nanoseconds, roughly."""

import math

import numpy as np

from committee.engine.predict.bitvector_plan import BLOCK, MOST_SPLITS, Plan, make_plan
from committee.engine.tree.trees import Trees

_FEWEST_ROWS = 8
_CROWD = 20  # Few rows are walked less well: as if there were so many more.


class _Costs:
    """What is known of one model. A plan is made once walking has lost as much as it takes."""

    def __init__(self, trees: Trees) -> None:
        sizes, width = np.diff(trees.starts[:, 0]), trees.values.shape[1]
        n_cuts, n_used = len(trees.splits), min(trees.n_columns, len(trees.splits))
        self.walk_row = float((0.17 * np.log2(sizes + 1) ** 2 + 2 + width / 4).sum())
        self.replay_row = len(trees) * (0.2 + width / 6) + min(
            1.5 * n_used, n_used / 6 + n_cuts / 60
        )
        per_split = 1.5 + np.minimum(sizes / 2500, 2.5)  # A large tree's lines leave the cache.
        self.replay_block = float(sizes @ per_split) + 4 * len(trees.sets) + 30 * len(trees)
        self.debt = 100_000 + 50.0 * n_cuts if sizes.max() <= MOST_SPLITS else math.inf
        self.plan: Plan | None = None

    def of_replay(self, n_rows: int) -> float:
        return 10_000 + n_rows * self.replay_row + -(-n_rows // BLOCK) * self.replay_block

    def make_plan(self, trees: Trees) -> None:
        self.plan, self.debt = make_plan(trees), math.inf
        if self.plan:
            self.replay_block += 0.5 * int(self.plan.sets["n_levels"].sum())


def choose_plan(trees: Trees, n_rows: int, may_replay: bool) -> tuple[Plan | None, float]:
    """A plan if replaying is quicker than walking, and the cost of a row."""
    if n_rows < _FEWEST_ROWS or n_rows * len(trees) < 1000 or len(trees) == 1:
        return None, 1.5 * len(trees) * (1 + len(trees.splits) // len(trees)).bit_length()
    costs = trees.cache.get("costs")
    if not isinstance(costs, _Costs):
        costs = trees.cache["costs"] = _Costs(trees)
    saving = (n_rows + _CROWD) * costs.walk_row - costs.of_replay(n_rows)
    if may_replay and saving > 0:
        costs.debt -= saving
        if costs.debt <= 0:
            costs.make_plan(trees)
            return choose_plan(trees, n_rows, may_replay)
        if costs.plan is not None:
            return costs.plan, costs.of_replay(n_rows) / n_rows
    return None, costs.walk_row
