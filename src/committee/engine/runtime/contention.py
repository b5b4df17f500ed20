"""How many threads a team may have while other work competes for the cores.

A team is only as fast as its slowest thread, so one thread without a core holds up all the others.
No result depends on the size of a team, which can therefore follow the cores that it really gets.
"""

from typing import NamedTuple

_TOLERATED_SHARE = 0.3  # A team may lose this share of its time, and still gain on a smaller one.
# Any machine interrupts a thread now and then, so one interruption never shrinks a team, however
# long it is. Nor do a few, if the team has been running well.
_MAX_SECONDS_PER_INTERRUPTION = 0.003
_MAX_EXCESS_SECONDS = 0.005
_MAX_CREDIT_SECONDS = 0.006
# Only trying shows whether the cores are free again. The delay doubles after each failure.
_MIN_RETRY_SECONDS = 0.1
_MAX_RETRY_SECONDS = 1.6


class TeamUsage(NamedTuple):
    """What a team's threads did during its latest tasks. All times are in seconds."""

    wall_time: float  # How long the tasks took.
    cpu_times: list[float]  # For each thread.
    wait_time: float  # How long a thread waited for the others at barriers.
    n_interruptions: int  # How often a waiting thread lost its core.

    @property
    def lost_time(self) -> float:
        """The waiting that is explained by a thread not running, and not by uneven work."""
        return min(self.wait_time, max(0.0, self.wall_time - min(self.cpu_times)))

    @property
    def n_cores(self) -> int:
        """The number of whole cores that the threads had between them."""
        return int(sum(min(1.0, cpu_time / self.wall_time) for cpu_time in self.cpu_times))


class TeamSizeLimit:
    """Lowers the size of teams that keep losing time, and lets them try again after a delay.

    Concurrent fits share it without a lock, since a lost update only delays a decision.
    """

    def __init__(self) -> None:
        self._max_size = 1
        self._expires = -float("inf")
        self._retry_seconds = _MIN_RETRY_SECONDS
        self._excess_seconds = 0.0  # The running total of lost time beyond the tolerated share.

    def allowed_size(self, wanted_size: int, now: float) -> int:
        """The size that a team should have at the time `now`."""
        return wanted_size if now >= self._expires else min(wanted_size, self._max_size)

    def record(self, usage: TeamUsage, now: float) -> None:
        """Take account of a team's latest tasks, which ended at the time `now`."""
        size = len(usage.cpu_times)
        if size > self.allowed_size(size, now):
            return  # This team is about to shrink already.
        excess = usage.lost_time - _TOLERATED_SHARE * usage.wall_time
        # One busy thread from elsewhere can interrupt each of the team's threads in turn.
        max_excess = _MAX_SECONDS_PER_INTERRUPTION * max(1, usage.n_interruptions / size)
        self._excess_seconds += min(excess, max_excess)
        if self._excess_seconds > _MAX_EXCESS_SECONDS:
            self._max_size = max(1, min(usage.n_cores, size - 1))
            self._expires = now + self._retry_seconds
            self._retry_seconds = min(2 * self._retry_seconds, _MAX_RETRY_SECONDS)
            self._excess_seconds = 0.0
        elif self._excess_seconds < -_MAX_CREDIT_SECONDS:
            self._excess_seconds = -_MAX_CREDIT_SECONDS
            if now >= self._expires:
                self._retry_seconds = _MIN_RETRY_SECONDS


# The process has one limit, so that a series of short fits need not each find it out again.
team_size_limit = TeamSizeLimit()
