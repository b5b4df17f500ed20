import signal

import pytest

from committee.engine.runtime import contention
from committee.parallel import budget


@pytest.fixture
def sigint_raises():
    """Make Ctrl-C raise KeyboardInterrupt. A process started in the background ignores it."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def many_cores(monkeypatch):
    """Give a fit as many threads as its `n_jobs` asks for, whatever the machine and its load."""
    limit = contention.TeamSizeLimit()
    monkeypatch.setattr(limit, "record", lambda usage, now: None)
    monkeypatch.setattr(contention, "team_size_limit", limit)
    monkeypatch.setattr(budget, "count_cores", lambda: 8)
