"""Runs librosa's griffinlim, 100 iterations at hop 512, on magnitudes (frames, frequencies).

    python peer_audio.py MAGNITUDES.npy LENGTH RESULT.npz

It needs nothing of phaseless, so that librosa can have an environment of its own.
"""

import sys
import time

import librosa
import numpy as np

magnitudes, length = np.load(sys.argv[1]).T, int(sys.argv[2])
librosa.griffinlim(magnitudes, n_iter=1)  # compiles
began = time.perf_counter()
x = librosa.griffinlim(magnitudes, n_iter=100, length=length, random_state=0)
np.savez(sys.argv[3], x=x, seconds=time.perf_counter() - began)
