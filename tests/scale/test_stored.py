"""Arrays that stay on disk, and the memory limit."""

import tracemalloc

import dask.array
import h5py
import numpy as np
import pytest
import zarr
from problems import assert_recovers, failed, gaussian

from phaseless import InputError, load, simulate, solve
from phaseless.operators import CodedDiffraction
from phaseless.runtime import memory


@pytest.fixture(params=["memory map", "hdf5", "zarr", "dask"])
def store(request, tmp_path):
    with h5py.File(tmp_path / "arrays.h5", "w") as file:

        def stored(name, array):
            chunks = tuple(min(size, 100) for size in array.shape)
            if request.param == "hdf5":
                return file.create_dataset(name, data=array)
            if request.param == "zarr":
                return zarr.array(array, chunks=chunks, store=tmp_path / name)
            np.save(tmp_path / f"{name}.npy", array)
            mapped = np.load(tmp_path / f"{name}.npy", mmap_mode="r")
            return dask.array.from_array(array, chunks) if request.param == "dask" else mapped

        yield stored


@pytest.mark.parametrize("kind", ["complex", "binary"])
def test_a_matrix_larger_than_the_limit(store, kind):
    A = simulate.matrix(3000, 150, kind, rng=1) * 1.0
    x = simulate.signal(150, "real" if kind == "binary" else kind, rng=2)
    result = assert_recovers(store("A", A), abs(A @ x) ** 2, x, 1e-6, memory_limit="3 MB", tol=1e-6)
    np.testing.assert_allclose(result.predicted, abs(A @ x) ** 2, atol=1e-3 * len(x))


def test_slabs_keep_to_the_limit_with_noise_and_a_mask(tmp_path, rng):
    A, x, y = gaussian("real", 8000, 250)
    y, mask = rng.poisson(y), rng.random(8000) < 0.9
    with h5py.File(tmp_path / "A.h5", "w") as file:
        stored = file.create_dataset("A", data=A, chunks=(50, 250))
        tracemalloc.start()
        result = assert_recovers(stored, y, x, 0.02, mask=mask, memory_limit=A.nbytes / 4)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < A.nbytes / 4 and result.error(solve(A, y, mask=mask).x) < 1e-3


def test_a_batch_streams_in_and_out(store, tmp_path):
    A, x, y = gaussian(m=160, n=16, batch=(30, 20))
    y[5, 3, 4] = np.nan
    result = assert_recovers(A, store("y", y), x, memory_limit="2 MB", out=tmp_path / "x.npy")
    assert isinstance(result.x, np.memmap) and not list(tmp_path.glob(".*"))
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), result.x)
    with pytest.raises(InputError, match="exists"):
        solve(A, y, out=tmp_path / "x.npy")


def test_frames_and_modes_stream_too(store, tmp_path):
    A, x = CodedDiffraction.random((8, 9), 16, rng=0), simulate.signal((2, 50, 8, 9), rng=1)
    y, x = A.intensity(x).sum(axis=0), np.moveaxis(x, 0, -1)
    assert_recovers(
        A, store("y", y), x, 1e-5, rank=2, tol=1e-6, memory_limit=1.3e6, out=tmp_path / "x.npy"
    )
    assert np.load(tmp_path / "x.npy").shape == x.shape


def test_what_cannot_fit_is_refused_with_its_size():
    A = CodedDiffraction.random((200, 200), 4, rng=0)
    with pytest.raises(InputError, match=r"one system needs 0\.016 GB"):
        solve(A, np.ones(A.output_shape), memory_limit="10MB")
    with pytest.raises(InputError, match=r"out='x.npy', this batch needs 6.4e\+03 GB"):
        solve(
            A,
            np.broadcast_to(np.ones(A.output_shape, int), (10**7, *A.output_shape)),
            saturation=None,
        )


@pytest.mark.parametrize("limit", ["lots", 5, "-1 GB", "1 parsec"])
def test_a_bad_limit(limit):
    A, _, y = gaussian()
    with pytest.raises(InputError, match="memory_limit"):
        solve(A, y, memory_limit=limit)


def test_rows_that_repeat_in_other_slabs_are_no_spare_equations(store):
    A, x = simulate.matrix(200, 150, rng=1), simulate.signal(150, rng=2)
    A = np.tile(A, (15, 1))
    failed(store("A", A), abs(A @ x) ** 2, memory_limit="6 MB", tol=1e-5, max_iter=300)


def test_load_maps_a_plain_data_set_that_does_not_fit(tmp_path):
    A, x, y = gaussian("real", 3000, 150)
    with h5py.File(tmp_path / "lab.h5", "w") as file:
        file["A"] = A
    with memory.limited("3 MB"):
        mapped = load(tmp_path / "lab.h5")
        assert isinstance(mapped, np.memmap)
        assert_recovers(mapped, y, x)
