"""Models that are sums of our trees, however deeply nested, and their exact SHAP values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier

from committee.analysis.parts import EnsembleView, unwrapped
from committee.core.base import reads_tables
from committee.core.rules import WeightedSum
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats
from committee.engine.shap.values import add_shap_values, tree_statistics
from committee.ensembles.stacking.blend import ValuePool
from committee.learners.external.estimators import class_codes, member_output
from committee.learners.trees.members import TreeMembers


def _as_sum(parts: EnsembleView) -> WeightedSum | None:
    """The rule, if it is linear. The default combiner of values is, unless it reads the columns."""
    if isinstance(parts.rule, WeightedSum):
        return parts.rule
    pool = getattr(getattr(parts.rule, "estimator", None), "rule_", None)
    if isinstance(pool, ValuePool) and pool.standardiser is None:
        return WeightedSum(pool.weights, np.array([pool.intercept]))
    return None


def is_sum_of_trees(parts: EnsembleView) -> bool:
    if (rule := _as_sum(parts)) is None:
        return False
    if isinstance(parts.members, TreeMembers):
        return True
    return all(_stays_a_sum(unwrapped(member), rule.votes) for member in parts.members)


def _stays_a_sum(member: Any, votes: bool) -> bool:
    """Whether what a member hands to its ensemble has passed through no link and no vote."""
    if isinstance(member, DummyClassifier):  # it stands in where a draw held one class
        return member.strategy == "prior"
    if not reads_tables(member):
        return False
    parts = EnsembleView.of(member)
    is_label = votes or (parts.classes is not None and not hasattr(member, "predict_proba"))
    is_linear = getattr(parts.rule, "link", "identity") in ("identity", "shares")
    return is_linear and not is_label and is_sum_of_trees(parts)


def tree_shap(
    parts: EnsembleView,
    table: Table,
    background: Table | None,
    players: NDArray[np.intp],
    n_players: int,
) -> tuple[Floats, Floats]:
    """Rows by players by outputs, and the mean output over the training rows.

    `players` gives the outermost model's column for each of this one's.
    """
    rule: Any = _as_sum(parts)
    values, base = np.zeros((table.n_rows, n_players, len(rule.base))), rule.base.copy()
    if isinstance(parts.members, TreeMembers):
        trees = parts.members.voters if rule.votes else parts.members.trees
        is_pair = parts.classes is not None and trees.values.shape[1] == 2
        others = background and background.numbers
        layout = values, rule.weights, rule.starts, players
        add_shap_values(
            trees, table.numbers, others, *layout, parts.n_threads, n_skipped=int(is_pair)
        )
        if is_pair:  # what one class gains the other loses
            values[..., 0] -= values[..., 1]
        means = tree_statistics(trees).means * rule.weights[:, None]
        np.add.at(base, rule.starts[:, None] + np.arange(means.shape[1]), means)
        return values, base
    members = map(unwrapped, parts.members)
    each = zip(members, parts.members.columns, rule.weights, rule.starts, strict=True)
    for member, columns, weight, start in each:
        if isinstance(member, DummyClassifier):
            base += weight * member_output(member, np.zeros((1, 1)), parts.classes, rule.votes)[0]
            continue
        inner, read = EnsembleView.of(member), table.take(columns=columns)
        own = inner.table(read), background and inner.table(background.take(columns=columns))
        places = _places(inner, read, players if columns is None else players[columns])
        own_values, own_base = tree_shap(inner, *own, places, n_players)
        outputs = start + np.arange(len(own_base))
        if parts.classes is not None and inner.classes is not None:
            outputs = class_codes(member, inner.classes, parts.classes)
        values[..., outputs] += weight * own_values
        base[outputs] += weight * own_base
    return values, base


def _places(inner: EnsembleView, given: Table, players: NDArray[np.intp]) -> NDArray[np.intp]:
    """A member that was fitted beforehand picks its columns by name."""
    wanted, names = inner.model.schema_.names, given.schema.names
    if not (wanted and names):
        return players
    by_name = dict(zip(names, players.tolist(), strict=True))
    return np.array([by_name[name] for name in wanted])
