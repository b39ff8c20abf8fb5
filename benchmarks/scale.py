"""Disks and clusters. For Linux; it writes 8 GB to the temporary folder."""

import os
import tempfile
import threading
import time
import tracemalloc
from functools import cache, partial
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.timing import median_times, seconds, show
from phaseless import simulate, solve
from phaseless.likelihoods.least_squares import amplitude_rule
from phaseless.operators import as_operator
from phaseless.operators.storage.slabs import Slabs
from phaseless.runtime import memory
from phaseless.runtime.cluster import connected
from phaseless.runtime.pointwise import Pointwise
from phaseless.runtime.threads import cores

COLUMNS = ("work", "time", "outcome", "target")
ROWS, UNKNOWNS = 100_000, 10_000


def rows(options):
    for kind in ("a memory map", "HDF5, read in slabs"):
        yield f"8 GB on disk, limit 1 GB, {kind}", partial(from_disk, kind)
    yield "100,000 systems, 1,024 × 128, y and x on disk", many
    yield "cluster, rows: 8 GB that the workers read", partial(clustered, sharded)
    yield "cluster, rows: the same with 6 systems", partial(clustered, partial(sharded, 6))
    yield "cluster, systems: 10,000 of 2,048 × 256", partial(clustered, spread)


@cache
def folder():
    return tempfile.TemporaryDirectory()


@cache
def large_problem():
    """An HDF5 file whose plain data set can also be mapped."""
    import h5py

    path, rng = Path(folder().name) / "A.h5", np.random.default_rng(0)
    x, y = rng.standard_normal(UNKNOWNS), np.empty(ROWS)
    with h5py.File(path, "w") as file:
        data = file.create_dataset("A", (ROWS, UNKNOWNS), float)
        for top in range(0, ROWS, 1000):
            data[top : top + 1000] = block = rng.random((1000, UNKNOWNS)) - 0.5
            y[top : top + 1000] = (block @ x) ** 2
        return path, data.id.get_offset(), x, y


def mapped(path, offset):
    return np.memmap(path, float, "r", offset, (ROWS, UNKNOWNS))


def with_peak(work):
    """Also the most memory of the process that no file backs."""
    peak, done = [0], threading.Event()

    def watch():
        while not done.wait(0.02):
            memory = psutil.Process().memory_info()
            peak.append(memory.rss - memory.shared)

    threading.Thread(target=watch).start()
    try:
        return work(), max(peak)
    finally:
        done.set()


def from_disk(kind):
    import h5py

    path, offset, x, y = large_problem()

    def read():
        buffer = bytearray(16 << 20)
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass

    def from_the_disk(work):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return seconds(work)

    with h5py.File(path) as file, cores(), memory.limited("1 GB"):

        def opened():
            return Slabs(file["A"]) if "slabs" in kind else mapped(path, offset)

        stage = Pointwise(amplitude_rule, y[None])
        as_operator(opened()).sweep(x[None, None], stage)
        works = lambda: as_operator(opened()).sweep(x[None, None], stage), read
        cold = np.median([[from_the_disk(work) for work in works] for _ in range(3)], axis=0)
        A = opened()
        began = time.perf_counter()
        result, peak = with_peak(lambda: solve(A, y, tol=1e-5, memory_limit="1 GB"))
        took, operator = time.perf_counter() - began, as_operator(A)
        sweep, plain = median_times(lambda: operator.sweep(x[None, None], stage), read, repeats=3)
    outcome = (
        f"error {result.error(x):.0e}, {peak / 1e9:.2f} GB, {result.passes} passes; one takes "
        f"{cold[0] / cold[1]:.2f} × a plain read from the disk ({show(cold[1])}), and "
        f"{sweep / plain:.2f} × one from the page cache ({show(plain)})"
    )
    return show(took), outcome, "1.5 GB, 1.3 ×"


def many():
    A, figures = simulate.matrix(1024, 128, rng=0), []
    for count in (2000, 10_000, 100_000):
        path = Path(folder().name) / f"y{count}.npy"
        y = np.lib.format.open_memmap(path, "w+", np.float32, (1024, count))
        for left in range(0, count, 2000):
            y[:, left : left + 2000] = abs(A @ simulate.signal((128, 2000), rng=left)) ** 2

        def work(y=y):
            out = Path(folder().name) / "x.npy"
            out.unlink(missing_ok=True)
            return solve(A, y, out=out)

        work()
        tracemalloc.start()
        result = work()
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert result.converged.all()
        took = np.median([seconds(work) for _ in range(1 + 8000 // count)])
        figures.append((took / count, peak - kept))
    (short, low), (_, middle), (long, high) = figures
    outcome = f"{long / short:.2f} × the time a system of 2,000; "
    outcome += (
        f"{high / 1e6:.0f} MB, against {middle / 1e6:.0f} for 10,000 and {low / 1e6:.0f} for "
    )
    outcome += f"2,000, beside the {kept / 1e6:.0f} MB of the result"
    return show(long * count), outcome, "1.2 ×, no growth"


def sharded(systems=1):
    import dask
    import dask.array

    path, offset, _, y = large_problem()
    if systems > 1:
        y = (mapped(path, offset) @ simulate.signal((UNKNOWNS, systems), "real", rng=1)) ** 2

    def half(top):
        rows = dask.delayed(lambda: np.asarray(mapped(path, offset)[top : top + ROWS // 2]))()
        return dask.array.from_delayed(rows, (ROWS // 2, UNKNOWNS), float)

    def whole():
        rows = dask.delayed(lambda: np.asarray(mapped(path, offset)))()
        return dask.array.from_delayed(rows, (ROWS, UNKNOWNS), float)

    # A chunk for each worker, so that none has to copy its rows together.
    return (
        {1: whole(), 2: dask.array.concatenate([half(0), half(ROWS // 2)])},
        y,
        mapped(path, offset),
    )


def spread():
    A = simulate.matrix(2048, 256, rng=0)
    return {1: A, 2: A}, abs(A @ simulate.signal((256, 10_000), rng=1)).astype(np.float32) ** 2, A


def clustered(problem):
    A, y, local = problem()
    times = []
    for workers in (1, 2):
        with connected(None, workers) as client:
            work = partial(solve, A[workers], y, tol=1e-5, client=client)
            result = work()  # also loads the kernels, and touches the memory for the first time
            times.append(np.median([seconds(work) for _ in range(3)]))
            trip = np.median(
                [seconds(lambda: client.submit(int, pure=False).result()) for _ in range(30)]
            )
            hundred = median_times(
                lambda: client.gather([client.submit(int, pure=False) for _ in range(100)])
            )[0]
    here = partial(solve, local, y, tol=1e-5)
    gap, (both,) = np.max(result.error(here().x)), median_times(here, repeats=3)
    with threadpool_limits(1):
        (alone,) = median_times(here, repeats=3)
    outcome = (
        f"{times[0] / times[1]:.2f} × one worker ({show(times[0])}); "
        f"a second thread gives {alone / both:.2f} ×; "
        f"{np.mean(result.passes):.0f} passes; {gap:.0e} from the local x; "
        f"round trip {show(trip)}, of 100 tasks {show(hundred)}"
    )
    return show(times[1]), outcome, "1.6 ×"
