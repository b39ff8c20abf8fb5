"""The CUDA kernels: on a GPU if there is one, and else compiled for this processor."""

import ctypes
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import array_api_strict as strict
import numpy as np
import pytest
from problems import assert_recovers

from phaseless import InputError, operators, simulate
from phaseless.arrays import download, gaussian
from phaseless.likelihoods.least_squares import amplitude_rule, intensity_rule
from phaseless.methods import subsets
from phaseless.methods.published import flows, nonsmooth, wirtinger
from phaseless.runtime.cuda import launches
from phaseless.runtime.devices import home_of, named_device
from phaseless.runtime.pointwise import Pointwise
from phaseless.runtime.tracing import in_c

RULES = [
    rule
    for module in (flows, nonsmooth, subsets, wirtinger)
    for name, rule in vars(module).items()
    if name.endswith("_rule")
]


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    @cache
    def build(header, name):
        library = tmp_path_factory.mktemp("cuda") / "kernel.so"
        entry = f'extern "C" void run(long long* words) {{ call({name}, THREADS, words); }}'
        shim = Path(__file__).with_name("cuda_on_cpu.h")
        command = [
            "g++",
            "-std=c++17",
            "-shared",
            "-fPIC",
            "-fno-gnu-unique",
            "-include",
            shim,
            "-xc++",
            "-",
        ]
        text = launches.source(header) + entry
        subprocess.run([*command, "-o", library], input=text.encode(), check=True)
        return ctypes.CDLL(library)

    def run(header, name, grid, threads, arguments):
        arguments = [a if np.isscalar(a) else download(a) for a in arguments]
        assert all(a.flags.c_contiguous for a in arguments)
        words = np.array([a.ctypes.data if a.ndim else a for a in arguments], np.int64)
        build(header, name).prepare(*grid)
        build(header, name).run(words.ctypes)

    return run


@pytest.fixture
def cuda(monkeypatch, emulator):
    """A device, and the names of the kernels that it has run."""
    try:
        device, run = named_device("cupy:0"), launches.run
    except InputError:
        if sys.platform != "linux" or not shutil.which("g++"):
            pytest.skip("needs a GPU, or g++ on Linux")
        device, run = home_of(strict.zeros(1)), emulator
        monkeypatch.setattr(
            launches, "is_contiguous_cupy", lambda a: download(a).flags.c_contiguous
        )
    names = []
    monkeypatch.setattr(launches, "run", lambda *call: (names.append(call[1]), run(*call)))
    monkeypatch.setattr("phaseless.jobs.placement.named_device", lambda name: device)
    return device, names


def assert_same_sweep(cuda, A, z, stage, kernel):
    device, names = cuda
    pairs = [*zip(A.on(device).sweep(z, stage), A.sweep(z, stage), strict=True)]
    for found, wanted in pairs if stage.rule else pairs[:1]:
        np.testing.assert_allclose(found, wanted, atol=2e-5 * abs(wanted).max())
    assert names == [kernel]


@pytest.mark.parametrize(
    ("dtype", "n", "systems", "modes", "kernel"),
    [
        ("f", 131, 1, 2, "dense"),
        ("F", 1100, 1, 1, "dense"),
        ("D", 7, 1, 3, "dense"),
        ("d", 9000, 1, 1, "pointwise"),
        ("F", 9, 3, 2, "pointwise"),
    ],
)
def test_a_sweep_with_all_that_a_stage_can_hold(cuda, rng, dtype, n, systems, modes, kernel):
    m = 1100 if systems > 1 else 43
    A = operators.Dense(gaussian(rng, (m, n), dtype))
    z = gaussian(rng, (systems, modes, n), dtype) / n**0.5
    stage = Pointwise(
        intensity_rule,
        target=3 * rng.random((systems, m)),
        weight=rng.random((systems, m), np.float32),
        censored=rng.random((systems, m)) < 0.3,
        parameters=rng.random((systems, 3)),
        offset=gaussian(rng, (systems, modes, m), np.promote_types(dtype, float)),
        row=rng.random(m),
        scale=rng.random(m),
        rows=slice(5, m - 3),
    )
    assert_same_sweep(cuda, A, z, stage, kernel)


@pytest.mark.parametrize("rule", [None, amplitude_rule, *RULES])
def test_each_rule(cuda, rng, rule):
    A = operators.CodedDiffraction.random(37, 3, rng)
    limits = None if rule is None else np.array([[0.3, 2, 1.5]], np.float32)
    stage = Pointwise(rule, 2 * rng.random((1, 111), np.float32), parameters=limits)
    assert_same_sweep(cuda, A, gaussian(rng, (1, 1, 37), "F"), stage, "pointwise")


def test_a_rule_that_cannot_be_traced_is_not_fused():
    assert in_c(lambda power, *rest: (np.exp(power), power)) is None
    with pytest.raises(InputError, match="only arithmetic"):
        in_c(lambda power, *rest: (np.where(power > 1, 1, 0), power))


def test_a_whole_solve(cuda):
    A, x = simulate.matrix(64, 6, "real", rng=1), simulate.signal(6, "real", rng=2)
    assert_recovers(A, (A @ x) ** 2, x, 1e-9, device="cuda")
    assert_recovers(A.astype("f"), ((A @ x) ** 2).astype("f"), x, 1e-5, device="cuda")
    assert "dense" in cuda[1]
