"""The table of a committee's scores and weights, and of those of every member that it tried."""

from collections.abc import Sequence
from typing import TypeAlias

import pandas as pd

from committee.auto.trials import Trial
from committee.engine.runtime.arrays import Floats

COMMITTEE = "(committee)"

# A model keeps its leaderboard as plain lists, which a model file can hold.
LeaderboardColumns: TypeAlias = dict[str, list[str] | list[float]]


def leaderboard_columns(
    trials: Sequence[Trial], *, metric: str, scores: list[float], weights: Floats
) -> LeaderboardColumns:
    """`scores` and `weights` have one for each trial, and `scores` ends with the committee's."""
    seconds = [trial.seconds for trial in trials]
    return {
        "member": [*(trial.candidate.name for trial in trials), COMMITTEE],
        metric: scores,
        "weight": [*weights.tolist(), 1.0],
        "seconds": [*seconds, sum(seconds)],
    }


def leaderboard_frame(columns: LeaderboardColumns) -> pd.DataFrame:
    """The committee, then its members by weight."""
    frame = pd.DataFrame(columns).set_index("member")
    # Reversing puts the committee above a member that has all the weight.
    return frame.iloc[::-1].sort_values("weight", ascending=False, kind="stable")
