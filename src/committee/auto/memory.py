"""How much memory a search keeps. Like its costs, this is estimated from the table's shape."""

from collections.abc import Sequence

from committee.auto.trials import Trial

_COPIES_WHILE_BLENDING = 6  # Selection holds about so many copies of each member's predictions.
# One large model must not leave the small ones without room for their later stages.
_MAX_SHARE_OF_FREE_MEMORY = 0.5


def within_memory(trials: Sequence[Trial], begun: Sequence[Trial], max_bytes: float) -> list[Trial]:
    """Those of `trials` whose next stage fits beside all that the `begun` trials keep."""
    prediction_bytes = begun[0].best.predicted.nbytes
    kept_bytes = sum(_kept_bytes(trial, prediction_bytes) for trial in begun)
    max_added = _MAX_SHARE_OF_FREE_MEMORY * (max_bytes - kept_bytes)
    return [trial for trial in trials if _added_bytes(trial, prediction_bytes) <= max_added]


def _kept_bytes(trial: Trial, prediction_bytes: int) -> float:
    """A trial keeps the predictions of every stage, and the models of one."""
    n_stages = len(trial.stages)
    return (n_stages + _COPIES_WHILE_BLENDING) * prediction_bytes + trial.model_bytes(n_stages - 1)


def _added_bytes(trial: Trial, prediction_bytes: int) -> float:
    """The models of the next stage count in full, since the best so far are kept meanwhile."""
    n_copies = 1 if trial.has_begun else 1 + _COPIES_WHILE_BLENDING
    return n_copies * prediction_bytes + trial.model_bytes(len(trial.stages))
