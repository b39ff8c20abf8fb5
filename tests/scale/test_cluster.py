"""Both layouts, on two workers of this machine."""

import os
import threading
import time

import dask.array
import numpy as np
import psutil
import pytest
from problems import assert_recovers, gaussian

from phaseless import InputError, priors, simulate, solve
from phaseless.cli import main
from phaseless.operators import CodedDiffraction
from phaseless.runtime.cluster import Cluster, connected


@pytest.fixture(scope="module")
def client():
    with connected(None, 2) as client:
        yield client


@pytest.fixture
def submitted(monkeypatch):
    """The name of each task, and the numbers that its own arguments hold."""
    tasks, submit = [], Cluster.submit

    def recorded(self, work, *arguments, **options):
        size = sum(a.size for a in arguments if isinstance(a, np.ndarray))
        tasks.append((getattr(work, "__name__", ""), size))
        return submit(self, work, *arguments, **options)

    monkeypatch.setattr(Cluster, "submit", recorded)
    return tasks


def kill_a_worker(client):
    psutil.Process(min(client.run(os.getpid).values())).kill()


def test_sharded_rows_send_only_short_vectors_once_a_pass(client, submitted):
    A, x, y = gaussian("real", 8000, 500)
    result = assert_recovers(A, y, x, client=client)
    sweeps = [size for name, size in submitted if name == "_sweep"]
    assert set(sweeps) == {len(x)} and 2 * (result.passes - 4) <= len(sweeps) <= 2 * result.passes
    assert result.error(solve(A, y).x) < 1e-9


def test_sharded_rows_of_a_dask_array_are_whitened(client, rng):
    A, x = simulate.matrix(900, 40, "binary", rng=1), 5 * simulate.signal(40, "real", rng=2)
    y = rng.poisson((A @ x) ** 2)
    result = assert_recovers(
        dask.array.from_array(A, (200, 40)), y, x, 0.02, client=client, domain="real"
    )
    assert result.error(solve(A, y).x) < 2e-3


@pytest.mark.parametrize("options", [{}, {"method": "raar"}, {"prior": priors.Sparse()}], ids=str)
def test_a_batch_is_spread(client, submitted, options):
    A, x, y = gaussian(batch=(5, 4))
    y[:, 0, 0], y[3, 1, 1] = 0, np.nan
    x[:, 0, 0] = 0
    result = solve(A, y, client=client, init=x + 0.3, **options)
    assert result.error(x).max() < 1e-8 and result.converged.sum() == 19
    assert [name for name, _ in submitted].count("_on_worker") >= 2


def test_a_killed_worker_costs_the_rows_only_time(client):
    A, x, y = gaussian("real", 4000, 200)
    assert_recovers(
        A,
        y,
        x,
        client=client,
        callback=lambda state: state.iteration == 3 and kill_a_worker(client),
    )
    client.wait_for_workers(2, 60)


def test_a_killed_worker_costs_a_batch_only_time(client, submitted):
    A, x, y = gaussian(batch=(1500,))

    def kill_in_mid_solve():
        while [name for name, _ in submitted].count("_on_worker") < 6:
            time.sleep(0.005)
        kill_a_worker(client)

    killer = threading.Thread(target=kill_in_mid_solve, daemon=True)
    killer.start()
    assert_recovers(A, y, x, client=client, memory_limit="12 MB")
    killer.join(10)
    assert not killer.is_alive()
    client.wait_for_workers(2, 60)


def test_the_command_line_reaches_a_scheduler(client, tmp_path, monkeypatch):
    A, x, y = gaussian(batch=(20,))
    monkeypatch.chdir(tmp_path)
    np.savez("data.npz", A=A, y=y)
    assert (
        main(
            [
                "solve",
                "data.npz:A",
                "data.npz:y",
                "-o",
                "x.npy",
                "--scheduler",
                client.scheduler.address,
            ]
        )
        == 0
    )
    np.testing.assert_allclose(abs(np.load("x.npy")), abs(x), atol=1e-8)


def test_what_a_cluster_cannot_share(client):
    A = CodedDiffraction.random(20, 6, rng=0)
    with pytest.raises(InputError, match="Leave client out"):
        solve(A, np.ones(A.output_shape), client=client)
    with pytest.raises(InputError, match="Client"):
        solve(A, np.ones(A.output_shape), client="tcp://127.0.0.1:1")


def test_workers_clean_their_own_chunks_and_say_what_they_found(client):
    A, x, y = gaussian(batch=(5, 8))
    y, mask = y + np.arange(8), np.arange(400) % 9 > 0
    y[1, 3:, :] = np.nan
    result = assert_recovers(A, y, x, client=client, mask=mask, background=np.arange(8))
    assert "16 NaN" in result.message
