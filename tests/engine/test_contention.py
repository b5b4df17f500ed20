"""The size of teams, given made-up measurements and a made-up clock."""

import threading
from concurrent.futures import CancelledError
from itertools import cycle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import committee
from committee.engine.runtime import contention, workers
from committee.engine.runtime.contention import TeamSizeLimit, TeamUsage
from committee.engine.runtime.threads import cancelled_by, map_in_order


def usage(cpu_shares, wait_share, seconds=0.01, n_interruptions=0):
    cpu_times = [share * seconds for share in cpu_shares]
    return TeamUsage(seconds, cpu_times, wait_share * seconds, n_interruptions)


IDLE = usage([1, 1], wait_share=0)
BUSY = usage([0.2, 0.2], wait_share=0.9)


def size_after(history, wanted_size=2):
    limit = TeamSizeLimit()
    for each in history:
        limit.record(each, now=0)
    return limit.allowed_size(wanted_size, now=0)


@pytest.mark.parametrize(
    "history",
    [
        [usage([1, 1], wait_share=0.9)] * 100,
        [usage([0, 0], wait_share=0, seconds=30)] * 100,
        [usage([0.9] * 64, wait_share=0.5)] * 100,
        [usage([0, 0], wait_share=1, seconds=30, n_interruptions=2)],
        ([IDLE] * 5 + [BUSY] * 3) * 100,
    ],
    ids=["uneven work", "compiling", "a little noise", "one long stop", "short bursts"],
)
def test_an_idle_machine_keeps_its_teams(history):
    size = len(history[0].cpu_times)
    assert size_after(history, size) == size


def test_a_team_without_cores_shrinks_quickly_however_long_it_ran_well():
    assert size_after([BUSY] * 2) == 1
    assert size_after([usage([0.1, 0.1], 0.9, seconds=0.02, n_interruptions=5)]) == 1
    assert size_after([IDLE] * 1000 + [BUSY] * 4) == 1


def test_a_team_keeps_the_cores_that_it_gets():
    assert size_after([usage([1] * 6 + [0.1] * 2, 0.9)] * 2, wanted_size=8) == 6


def share_of_time_shrunk(limit, start, stop, measured):
    times = np.arange(start, stop, measured.wall_time)
    n_shrunk = 0
    for now in times:
        if limit.allowed_size(2, now) == 2:
            limit.record(measured, now)
        else:
            n_shrunk += 1
    return n_shrunk / len(times)


def test_a_team_seldom_retries_under_load_and_grows_back_after_it():
    limit = TeamSizeLimit()
    assert share_of_time_shrunk(limit, 0, 60, BUSY) > 0.98
    share_of_time_shrunk(limit, 60, 62, IDLE)
    assert share_of_time_shrunk(limit, 62, 70, IDLE) == 0
    share_of_time_shrunk(limit, 70, 70.05, BUSY)
    assert limit.allowed_size(2, now=70.05) == 1
    assert limit.allowed_size(2, now=70.2) == 2


@pytest.mark.parametrize(
    "name", ["GradientBoostingClassifier", "AdaBoostClassifier", "LogitBoostClassifier"]
)
@pytest.mark.usefixtures("many_cores")
def test_a_fit_reports_its_usage_and_follows_the_limit_with_the_same_bits(name, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.integers(20, size=(20_000, 8)).astype(float)
    y = X[:, 0] + X[:, 1] + rng.normal(size=len(X)) > 20
    model = getattr(committee, name)(n_estimators=12, random_state=0, n_jobs=1)
    expected = model.fit(X, y).decision_function(X)

    sizes = cycle([3, 1, 2, 2, 1])
    reports = []
    limit = contention.team_size_limit
    monkeypatch.setattr(limit, "allowed_size", lambda wanted, now: min(wanted, next(sizes)))
    monkeypatch.setattr(limit, "record", lambda usage, now: reports.append(usage))
    monkeypatch.setattr(workers, "_REPORT_SECONDS", 0)
    n_threads = threading.active_count()
    assert_array_equal(model.set_params(n_jobs=3).fit(X, y).decision_function(X), expected)
    assert {len(report.cpu_times) for report in reports} == {2, 3}
    assert threading.active_count() == n_threads


@pytest.mark.parametrize("n_threads", [1, 3])
def test_no_task_begins_once_the_work_is_cancelled(n_threads):
    cancelled = threading.Event()
    begun = []

    def work(item):
        begun.append(item)
        cancelled.set()

    with cancelled_by(cancelled), pytest.raises(CancelledError):
        list(map_in_order(work, range(100), n_threads))
    assert len(begun) <= n_threads
