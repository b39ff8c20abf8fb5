import pytest
from problems import assert_recovers, failed, gaussian

from phaseless import simulate
from phaseless.operators import CodedDiffraction


@pytest.mark.parametrize(("domain", "m"), [("real", 280), ("complex", 460)])
def test_gaussian_problems_near_the_limit(domain, m):
    for seed in range(3):
        A, x, y = gaussian(domain, m, 200, seed=seed)
        assert_recovers(A, y, x)


@pytest.mark.parametrize(("domain", "masks"), [("real", 2), ("complex", 3)])
def test_a_photograph_from_the_fewest_masks(domain, masks):
    x = simulate.photograph((32, 32)) * (
        1 if domain == "real" else simulate.signal((32, 32), rng=0)
    )
    A = CodedDiffraction.random(x.shape, masks, rng=1)
    y = abs(A @ x) ** 2
    assert_recovers(A, y, x, domain=domain)
    assert "too few" in failed(CodedDiffraction(A.masks[1:]), y[1:], domain=domain).message
