"""How much memory a search keeps. Like its costs, this is estimated from the table's shape."""

from collections.abc import Sequence

from committee.auto.trials import Repetition, Trial

_COPIES_WHILE_BLENDING = 6  # Selection holds about so many copies of each member's predictions.
# One large model must not leave the small ones without room for their later stages.
_MAX_SHARE_OF_FREE_MEMORY = 0.5


def within_memory(
    steps: Sequence[Trial | Repetition], begun: Sequence[Trial], max_bytes: float
) -> list[Trial | Repetition]:
    """Those of the steps that fit beside all that the `begun` trials keep."""
    prediction_bytes = begun[0].best.predicted.nbytes
    kept_bytes = sum(
        trial.n_shuffles * _shuffle_bytes(trial, prediction_bytes)
        + _COPIES_WHILE_BLENDING * prediction_bytes
        for trial in begun
    )
    max_added = _MAX_SHARE_OF_FREE_MEMORY * (max_bytes - kept_bytes)
    return [step for step in steps if _added_bytes(step, prediction_bytes) <= max_added]


def _shuffle_bytes(trial: Trial, prediction_bytes: int) -> float:
    """On each shuffle, a trial keeps the predictions of every stage and the models of one."""
    n_stages = len(trial.stages)
    return n_stages * prediction_bytes + trial.model_bytes(n_stages - 1)


def _added_bytes(step: Trial | Repetition, prediction_bytes: int) -> float:
    """The models of the next stage count in full, since the best so far are kept meanwhile."""
    if isinstance(step, Repetition):
        return _shuffle_bytes(step.trial, prediction_bytes)
    n_copies = 1 if step.has_begun else 1 + _COPIES_WHILE_BLENDING
    return n_copies * prediction_bytes + step.model_bytes(len(step.stages))
