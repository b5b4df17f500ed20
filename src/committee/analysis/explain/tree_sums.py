"""Models that are sums of our trees, however deeply nested, and their exact SHAP values."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyClassifier

from committee.core.base import is_ours
from committee.core.rules.links import LINEAR_LINKS
from committee.core.view import EnsembleView, HasMembers, unfrozen
from committee.data.schema import Schema
from committee.data.table import Table
from committee.engine.runtime.arrays import Floats, Indices
from committee.engine.shap.values import add_shap_values, tree_statistics
from committee.learners.external.estimators import class_codes, member_output


def is_sum_of_trees(view: EnsembleView) -> bool:
    """Whether the raw score is a weighted sum of our trees' values."""
    rule = view.rule.as_weighted_sum()
    if rule is None:
        return False
    if view.members.as_trees() is not None:
        return True
    return all(_outputs_sum_of_trees(unfrozen(member), rule.votes) for member in view.members)


def _outputs_sum_of_trees(member: BaseEstimator, votes: bool) -> bool:
    """Whether a member's output is a sum of trees, which has passed through no link or vote."""
    if isinstance(member, DummyClassifier):  # It stands in where a draw held one class.
        return member.strategy == "prior"
    if not (is_ours(member) and isinstance(member, HasMembers)):
        return False
    view = EnsembleView.of(member)
    gives_labels = votes or (view.task.is_classification and not view.has_probabilities)
    is_calibrated = view.is_calibrated or view.rule.is_calibrated
    is_linear = view.rule.link in LINEAR_LINKS and not is_calibrated
    return is_linear and not gives_labels and is_sum_of_trees(view)


def tree_shap(
    view: EnsembleView, table: Table, background: Table | None, players: Indices, n_players: int
) -> tuple[Floats, Floats]:
    """SHAP values as rows by players by outputs, and the mean output over the training rows.

    The players are the columns of the outermost model. `players` gives the one that each of this
    model's columns comes from.
    """
    rule = view.rule.as_weighted_sum()
    assert rule is not None
    values = np.zeros((table.n_rows, n_players, len(rule.base)))
    base = rule.base.copy()
    if (trees := view.members.as_trees(rule.votes)) is not None:
        # What one of two classes gains the other loses, so only the second is computed.
        is_binary = view.task.is_classification and trees.values.shape[1] == 2
        add_shap_values(
            trees,
            table.numbers,
            None if background is None else background.numbers,
            values,
            rule.weights,
            rule.starts,
            players[view.schema.sources],
            view.n_threads,
            n_skipped=int(is_binary),
        )
        if is_binary:
            values[..., 0] -= values[..., 1]
        means = tree_statistics(trees).means * rule.weights[:, None]
        np.add.at(base, rule.starts[:, None] + np.arange(means.shape[1]), means)
        return values, base
    for index, member in enumerate(map(unfrozen, view.members)):
        weight = rule.weights[index]
        if isinstance(member, DummyClassifier):
            base += weight * member_output(member, np.zeros((1, 1)), view.task, rule.votes)[0]
            continue
        member_view = EnsembleView.of(member)
        columns = view.members.columns_of(index)
        member_table = table.take(columns=columns)
        member_players = players if columns is None else players[columns]
        member_values, member_base = tree_shap(
            member_view,
            member_view.read(member_table),
            None if background is None else member_view.read(background.take(columns=columns)),
            _match_by_name(member_players, member_table.schema, member_view.schema),
            n_players,
        )
        outputs = rule.starts[index] + np.arange(len(member_base))
        if view.task.is_classification and member_view.task.is_classification:
            outputs = class_codes(member, member_view.task.classes, view.task)
        values[..., outputs] += weight * member_values
        base[outputs] += weight * member_base
    return values, base


def _match_by_name(players: Indices, given: Schema, fitted: Schema) -> Indices:
    """The players in a member's order: one that was fitted beforehand picks its columns by name."""
    if not (fitted.names and given.names):
        return players
    by_name = dict(zip(given.names, players.tolist(), strict=True))
    return np.array([by_name[name] for name in fitted.names])
