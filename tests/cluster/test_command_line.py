import json
import socket
import sys

import dask
import pytest
from support.tables import sample_table

from committee.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y = sample_table("binary")
    X.assign(y=y).to_csv("train.csv", index=False)
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.mark.parametrize("line", ["fit --method forest", "compare --method forest,boosting,voting"])
def test_a_cluster_gives_the_local_scores(cluster, run, line):
    line += " train.csv --target y --folds 2 --json"
    n_tasks = cluster.scheduler.n_tasks
    there = json.loads(run(f"{line} --cluster {cluster.scheduler_address}")[1])["scores"]
    assert cluster.scheduler.n_tasks > n_tasks
    here = json.loads(run(line)[1])["scores"]
    assert [each | {"seconds": 0} for each in there] == [each | {"seconds": 0} for each in here]


def test_an_address_where_nobody_listens(run):
    with socket.socket() as closed, dask.config.set({"distributed.comm.timeouts.connect": 0.2}):
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        status, _, error = run(f"fit train.csv --target y --cluster {address}")
    assert status == 1
    assert f"No Dask scheduler answers at '{address}'" in error


def test_a_missing_extra(cluster, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    status, _, error = run(f"compare train.csv --target y --cluster {cluster.scheduler_address}")
    assert status == 1
    assert "committee[dask]" in error
