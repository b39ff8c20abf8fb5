"""A peer's wavefronts, one for each setting: python peer_wavefronts.py NAME STACK.npz OUT.npz

It runs in a Python of its own, which has solvephase and pyotf.
"""

import sys
import time
from itertools import product

import numpy as np


def solvephase(told):
    """Return the coordinates of its cells, and for each setting a function that retrieves."""
    import solvephase

    cells = told["y"].shape[-1] * 3 // 4
    pupil, wavelength = solvephase.Pupil.circular(cells), float(told["wavelength"])
    across = (2 * np.arange(cells) + 1) / cells - 1
    sines = told["na"] ** 2 * (across[:, None] ** 2 + across**2)
    sag = np.sqrt(np.maximum(told["index"] ** 2 - sines, 0)) - told["index"]
    fixed = {
        "sampling": wavelength / float(2 * told["na"] * told["pixel_size"]),
        "diversity": told["distances"][:, None, None] * sag,
        "read_noise": 2,
        "method": "lm",  # with these, ten times as fast as its default, and as accurate
        "precision": "single",
        "oversample": 2,
        "fit_tilt": bool(told["wanders"]),
    }

    def retrieve(**options):
        return lambda: solvephase.retrieve(told["y"], pupil, wavelength, **fixed | options).opd

    # 20 terms are exactly those of the simulation, unless it is rough.
    settings = [{"max_iter": steps} for steps in (3, 6, 25)]
    if told["strong"]:  # a flat start is not enough
        settings = [{"max_iter": 1}, {"max_iter": 12, "method": "auto"}]
    settings += [{"max_iter": 25, "zonal_refinement": True}] * bool(told["rough"])
    return across, [retrieve(basis=20, **options) for options in settings]


def pyotf(told):
    from pyotf.phaseretrieval import retrieve_phase

    names = {"wl": "wavelength", "na": "na", "ni": "index", "res": "pixel_size"}
    optics = {
        key: 1e9 ** (name in ("wavelength", "pixel_size")) * float(told[name])
        for key, name in names.items()
    }
    optics |= {"zres": optics["res"], "zrange": 1e9 * told["distances"]}
    size = told["y"].shape[-1]
    across = -np.fft.fftshift(np.fft.fftfreq(size, optics["res"])) * optics["wl"] / optics["na"]

    def retrieve(steps, phase_only):
        y = np.maximum(told["y"] - told["background"], 0)
        phase = retrieve_phase(y, dict(optics), steps, 1e-6, 1e-6, phase_only).phase
        return phase * told["wavelength"] / (2 * np.pi)

    return across, [lambda s=s: retrieve(*s) for s in product((30, 200), (False, True))]


if __name__ == "__main__":
    across, works = {"solvephase": solvephase, "pyotf": pyotf}[sys.argv[1]](
        dict(np.load(sys.argv[2]))
    )
    works[0]()  # to compile and to import
    wavefronts, seconds = [], []
    for work in works:
        began = time.perf_counter()
        wavefronts.append(work())
        seconds.append(time.perf_counter() - began)
    np.savez(sys.argv[3], across=across, wavefronts=wavefronts, seconds=seconds)
