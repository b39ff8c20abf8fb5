"""Success of the published methods: an error of 1e-5 in 1,000 iterations, n = 1,000, 100 trials."""

from functools import partial

import numpy as np

from phaseless.studies.paper import FULL, success_rates

COLUMNS = ("method", "paper", "phaseless")


def rows(options):
    for row in success_rates(FULL, np.random.default_rng(0)).rows:
        yield row[0], partial(tuple, row[1:])
