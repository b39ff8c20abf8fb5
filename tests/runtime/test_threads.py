import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
from problems import assert_recovers, gaussian
from threadpoolctl import threadpool_info, threadpool_limits

from phaseless import prepare, solve
from phaseless.runtime import blas


def blas_threads():
    return [library["num_threads"] for library in threadpool_info()]


def test_the_users_threads_get_the_serial_answers(compiled):
    A, x, y = gaussian(batch=(8,))
    shared = prepare(A)
    serial, before = [assert_recovers(shared, y[:, i], x[:, i]).x for i in range(8)], blas_threads()
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda column: solve(shared, column).x, y.T))
    assert np.array_equal(serial, together)
    assert blas_threads() == before


@pytest.mark.parametrize("scope", [None, SimpleNamespace, threading.local])
def test_solves_that_overlap_leave_blas_as_it_was(scope, monkeypatch):
    """With this machine's BLAS, one whose limit is the process's, and one whose is a thread's."""
    if scope:
        state = scope()

        @contextmanager
        def one_thread():
            before, state.count = blas.thread_counts()[0], 1
            yield
            state.count = before

        monkeypatch.setattr(blas, "thread_counts", lambda: [getattr(state, "count", 4)])
        monkeypatch.setattr(blas, "one_thread", one_thread)
    (A, x, y), before = gaussian(), blas.thread_counts()
    began, joined, ended = (threading.Event() for _ in range(3))

    def meanwhile(tell, wait):
        def callback(snapshot):
            tell.set()
            assert wait.wait(60)

        return callback

    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        early = first.submit(assert_recovers, A, y, x, callback=meanwhile(began, joined))
        assert began.wait(60)
        late = second.submit(assert_recovers, A, y, x, callback=meanwhile(joined, ended))
        early.result()
        ended.set()
        late.result()
        assert [pool.submit(blas.thread_counts).result() for pool in (first, second)] == [
            before
        ] * 2
    assert blas.thread_counts() == before


def test_blas_works_on_after_a_solve_and_after_an_interrupt(compiled):
    A, x, y = gaussian()
    assert_recovers(A, y, x)
    before = blas_threads()

    def interrupt(state):
        raise SystemExit

    with pytest.raises(SystemExit):
        solve(A, y, callback=interrupt)
    assert blas_threads() == before
    assert (np.ones((600, 600)) @ np.ones((600, 600)) == 600).all()
    with threadpool_limits(1):
        assert_recovers(A, y, x)


def error_of_a_solve(seed):
    A, x, y = gaussian(seed=seed)
    return solve(A, y).error(x)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
def test_a_forked_child_can_solve_even_if_a_solve_was_running(compiled):
    errors = []

    def fork(state):
        if state.iteration == 2:
            with multiprocessing.get_context("fork").Pool(2) as pool:
                errors.extend(pool.map_async(error_of_a_solve, range(2)).get(timeout=120))

    A, x, y = gaussian()
    assert_recovers(A, y, x)
    assert_recovers(A, y, x, callback=fork)
    assert len(errors) == 2 and max(errors) < 1e-9


def test_small_problems_load_no_compiler():
    script = (
        "import sys, phaseless as p\n"
        "A, x = p.simulate.matrix(800, 100, rng=0), p.simulate.signal(100, rng=1)\n"
        "assert p.solve(A, abs(A @ x) ** 2).error(x) < 1e-9\n"
        "assert not {'numba', 'matplotlib', 'rich'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
