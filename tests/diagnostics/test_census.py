"""A few trials of each family of the census. `python -m benchmarks census` runs many."""

import warnings

import pytest

from benchmarks import census


@pytest.mark.parametrize("name", census.FAMILIES | census.HIDING)
def test_no_false_verdict(name):
    for seed in range(4):
        with warnings.catch_warnings(action="ignore"):
            _, status, error, estimate = census.trial(name, seed)
        _, false_accept, false_reject, inflated, *_ = census.outcome(name, status, error, estimate)
        assert not (false_accept or false_reject or inflated), (seed, status, error, estimate)
        assert estimate <= 0.5 or not status.converged
