"""PtyLab's Fourier ptychography, in its own environment: peer_ptylab.py TOLD.npz FOUND.npz"""

import sys
import tempfile
import time
from itertools import product

import h5py
import numpy as np
import PtyLab

KEPT = 5, 15, 40, 80, 160  # passes after which a picture is kept

y, sines, wavelength, pixel, na = np.load(sys.argv[1]).values()
pictures, seconds = [], []
for name, moves in product(("qNewton", "mPIE"), (False, True)):
    with tempfile.NamedTemporaryFile(suffix=".hdf5") as file:
        with h5py.File(file.name, "w") as data:
            board = sines / np.sqrt(1 - np.sum(sines**2, axis=1, keepdims=True))
            data.update(
                ptychogram=y.astype("f4"), wavelength=wavelength * 1e-6, encoder=board * 0.1
            )
            data.update(dxd=pixel * 1e-6, zled=0.1, magnification=1.0, NA=na)
        _, state, options, _, engine, board = PtyLab.easyInitialize(
            file.name, getattr(PtyLab.Engines, name), "FPM", dummyMonitor=True
        )
    options.positionOrder, options.probeBoundary, options.adaptiveDenoisingSwitch = "NA", True, True
    options.probePowerCorrectionSwitch = options.comStabilizationSwitch = False
    began = time.perf_counter()
    if moves:
        board.plot = False
        board.runCalibration()
    for engine.numIterations in np.diff([0, *KEPT]).tolist():
        engine.reconstruct()
        spectrum = np.squeeze(state.object)
        picture = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(spectrum)))
        if np.isfinite(picture).all():
            pictures.append(picture)
            seconds.append(time.perf_counter() - began)
np.savez(sys.argv[2], x=pictures, seconds=seconds)
