import logging
import os
import signal

import pytest
from distributed import Client, LocalCluster
from sklearn.callback import FitCallback


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes with two threads each. A worker that dies is replaced."""
    with LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    ) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


class Killer(FitCallback):
    """Kills workers when a fit has its first member."""

    def __init__(self, processes):
        self.processes = processes

    def on_fit_task_end(self, estimator, context):
        while self.processes:
            os.kill(self.processes.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return False


@pytest.fixture
def killer(client):
    return lambda count: Killer([*client.run(os.getpid).values()][:count])
