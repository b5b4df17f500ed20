"""What must hold for every loss in `LOSSES`, and the errors that guide the author of a new one."""

from dataclasses import fields, is_dataclass

import numpy as np
import pytest

from committee.engine.grow.leafwise import losses
from committee.engine.grow.leafwise.losses import LOSSES, Loss, PoissonLoss, check_loss_class
from committee.engine.grow.leafwise.objective import (
    RawPredictions,
)

# A new loss's parameters need a value here.
FIELD_VALUES = {"alpha": 0.7, "n_classes": 3}


def loss_and_targets(loss_class):
    names = [field.name for field in fields(loss_class)] if is_dataclass(loss_class) else []
    loss = loss_class(**{name: FIELD_VALUES[name] for name in names})
    rng = np.random.default_rng(0)
    if loss.task == "regression":
        return loss, rng.lognormal(size=101)
    return loss, rng.integers(2 if loss.task == "binary" else 3, size=101)


def test_every_loss_is_listed_once():
    classes = {each for each in vars(losses).values() if isinstance(each, type)}
    defined = {each for each in classes if issubclass(each, Loss)} - {Loss, losses.CustomLoss}
    assert defined == set(LOSSES)
    assert len({(each.name, each.task) for each in LOSSES}) == len(LOSSES)


@pytest.mark.parametrize("loss_class", [each for each in LOSSES if each is not losses.HuberLoss])
def test_no_constant_beats_the_initial_score(loss_class):
    loss, y = loss_and_targets(loss_class)
    weight = np.random.default_rng(1).lognormal(size=len(y))
    best = loss.initial_score(y, weight)
    lowest = RawPredictions(loss, y, weight, best).mean_loss()
    for step in np.vstack([np.eye(loss.n_outputs), -np.eye(loss.n_outputs)]):
        assert RawPredictions(loss, y, weight, best + 1e-3 * step).mean_loss() > lowest


def test_a_loss_that_is_not_listed_is_refused():
    class UnlistedLoss(PoissonLoss):
        name = "unlisted"

    with pytest.raises(TypeError, match="UnlistedLoss is not compiled"):
        RawPredictions(UnlistedLoss(), np.ones(3), None, np.zeros(1))


@pytest.mark.parametrize(
    ("base", "body", "message"),
    [
        (Loss, {}, "must define derivatives and initial_score and name"),
        (PoissonLoss, {"inverse_link": "log"}, "inverse_link must be one of"),
        (PoissonLoss, {"derivatives": lambda self, y, raw, context: None}, "static method"),
        (PoissonLoss, {"__annotations__": {"power": float}}, "@dataclass"),
    ],
)
def test_an_incomplete_loss_is_told_what_it_lacks(base, body, message):
    with pytest.raises(TypeError, match=message):
        check_loss_class(type("NewLoss", (base,), body))


def test_the_domain_of_y_is_checked_under_the_name_of_the_loss():
    class NewLoss(PoissonLoss):
        name = "new"

    NewLoss().check_targets(np.zeros(2))
    with pytest.raises(ValueError, match="loss='new' needs a y with no negative values"):
        NewLoss().check_targets(np.array([1.0, -1.0]))
