import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=15, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(2027)


@pytest.fixture(params=["real", "complex"])
def domain(request):
    return request.param


@pytest.fixture
def compiled(monkeypatch):
    """Send small problems down the path that large ones take."""
    monkeypatch.setattr("phaseless.runtime.pointwise.COMPILE_FROM", 0)
    monkeypatch.setattr("phaseless.operators.matrix.FUSE_FROM", 0)
    monkeypatch.setattr("phaseless.operators.dense.PLANAR_FROM", 0)
    monkeypatch.setattr("phaseless.operators.packed.PLANAR_VECTORS", 0)
    monkeypatch.setattr("phaseless.operators.matrix._BLOCK", 1 << 11)
    monkeypatch.setattr("phaseless.operators.base._SUBSET_WORK", 0)


@pytest.fixture
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
