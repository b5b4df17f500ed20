import signal

import pytest


@pytest.fixture
def sigint_raises():
    """Make Ctrl-C raise KeyboardInterrupt. A process started in the background ignores it."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)
