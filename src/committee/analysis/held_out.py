"""Predictions of the training rows that did not see them, from the cheapest sound source."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from committee.analysis.out_of_bag import out_of_bag_predictor, unseen_rows
from committee.analysis.parts import EnsembleView
from committee.analysis.truth import Truth
from committee.core.base import Model
from committee.core.splitters import Fold, make_folds
from committee.data.table import Table
from committee.data.targets import Target
from committee.engine.runtime.arrays import Floats, Indices
from committee.ensembles.stacking.combiner import FittedCombiner
from committee.learners.external.estimators import (
    align_classes,
    fit_member,
    member_output,
    row_arguments,
)
from committee.parallel.budget import thread_budget

# Fewer members out of bag, like fewer folds, predict worse than the model and widen its intervals.
_LEAST_OUT_OF_BAG = 25
_FOLDS = 10


class HeldOut(NamedTuple):
    rows: Indices  # of the table; a splitter may leave some out, or repeat them
    predicted: Floats
    source: str


def held_out(
    parts: EnsembleView,
    table: Table,
    truth: Truth,
    weight: Any,
    codes: Indices | None,
    cv: Any,
    seed: int,
) -> HeldOut:
    """With no `cv`, a model's own bags or folds, if they are of these rows and group `codes`."""
    model = parts.model
    if isinstance(cv, str) and cv == "prefit":
        if truth.was_fitted_on(model):
            raise ValueError("cv='prefit' needs new rows, and the model was fitted on these.")
        return HeldOut(np.arange(table.n_rows), parts.predict(table), "new rows")
    if cv is None and truth.was_drawn_from(model):
        keeps_groups = all(codes is None or np.array_equal(codes, d.groups) for d in model.draws_)
        unseen = unseen_rows(parts) if keeps_groups else None
        if unseen is not None and unseen.sum() >= _LEAST_OUT_OF_BAG * table.n_rows:
            is_scored = np.asarray(unseen.any(axis=0))
            predicted = out_of_bag_predictor(parts, unseen, is_scored)(table)
            return HeldOut(np.flatnonzero(is_scored), predicted, "out of bag")
    if cv is None and isinstance(parts.rule, FittedCombiner) and truth.was_fitted_on(model):
        record = model.out_of_fold_
        keeps_groups = codes is None or np.array_equal(codes[record.rows], record.groups)
        if keeps_groups and (kept := _kept_folds(parts, table)):
            rows, said = zip(*kept, strict=True)
            return HeldOut(np.concatenate(rows), np.vstack(said), "out of fold")
    if truth.classes is not None and (truth.values < 0).any():
        raise ValueError("y has labels that the model lacks. For new rows, pass cv='prefit'.")
    target = Target(truth.values, truth.classes)
    folds = make_folds(_FOLDS if cv is None else cv, table.source, target, codes, seed)

    def predict(fold: Fold) -> Floats:
        given: list[Any] = [None if each is None else each[fold.train] for each in (weight, codes)]
        rows, asked = (table.take(fold.train), target.take(fold.train)), table.take(fold.test)
        other = fit_member(clone(model), *rows, **row_arguments(model, *given))
        if parts.classes is not None and isinstance(other, Model):  # a hard vote has shares too
            return align_classes(other, other._combine(asked), parts.classes)
        return member_output(other, asked, parts.classes)

    predicted = np.vstack(list(map(predict, folds)))
    return HeldOut(np.concatenate([fold.test for fold in folds]), predicted, "out of fold")


def _kept_folds(parts: EnsembleView, table: Table) -> list[tuple[Indices, Floats]]:
    """The members' kept answers, through a combiner that is fitted again without each fold."""
    stack, record, kept = parts.model, parts.model.out_of_fold_, []
    if hasattr(stack, "held_out_"):  # the automatic committee has done so already
        return [(test, predicted) for _, test, predicted in stack.held_out_]
    with thread_budget(parts.n_threads):
        for fold in record.splits():
            combiner = stack._fit_combiner(fold.train, table)
            features = stack._kept_features(fold.test, table)
            kept.append((record.rows[fold.test], member_output(combiner, features, parts.classes)))
    return kept
