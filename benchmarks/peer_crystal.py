"""Runs the recipe of cohere's own example on a rocking curve, and saves each x.

    python peer_crystal.py FRAMES.npy RESULTS.npz RUNS

The settings are those of example_workspace/scan_54 in github.com/AdvancedPhotonSource/cohere-ui.
It needs nothing of phaseless, so that the peer can have an environment of its own.
"""

import sys
import tempfile
import time

import numpy as np
from cohere_core.controller.phasing import Rec, set_lib_from_pkg

RECIPE = {
    "algorithm_sequence": "3*(20*ER+180*HIO)+20*ER",
    "hio_beta": 0.9,
    "initial_support_area": [0.5, 0.5, 0.5],
    "shrink_wrap_trigger": [1, 1],
    "shrink_wrap_type": "GAUSS",
    "shrink_wrap_threshold": 0.1,
    "shrink_wrap_gauss_sigma": 1.0,
    "twin_trigger": [2],
    "twin_halves": [0, 0],
}
THRESHOLD = 2  # counts, up to which a pixel is set to zero

y, found, began = np.nan_to_num(np.load(sys.argv[1])), [], time.perf_counter()
set_lib_from_pkg("np")
with tempfile.TemporaryDirectory() as folder:
    np.save(data := f"{folder}/data.npy", np.sqrt(y * (y > THRESHOLD)).astype("f4").T)
    for seed in range(int(sys.argv[3])):
        np.random.seed(seed)  # noqa: NPY002  (the peer draws from it)
        worker = Rec(dict(RECIPE), data, "np", debug=True)
        worker.init_dev(-1)
        worker.init_iter_loop()
        worker.iterate()
        found.append(worker.ds_image.T.conj())  # its far field is the inverse transform
np.savez(sys.argv[2], x=np.array(found, "c8"), seconds=(time.perf_counter() - began) / len(found))
