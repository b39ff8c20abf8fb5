"""A signal from its spectrogram: python short_time_fourier.py [FILE.npz]

The file holds spectrogram (frames, frequencies from 0 up), window, hop and length.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import chirp, get_window

from phaseless import simulate, solve
from phaseless.operators import ShortTimeFourier

if len(sys.argv) > 1:
    data = np.load(sys.argv[1])
    y = data["spectrogram"]
    A = ShortTimeFourier(data["length"], data["window"], data["hop"], onesided=True)
else:
    time = np.linspace(0, 1, 2000)
    x = chirp(time, 20, 1, 700) + chirp(time, 800, 1, 50, "logarithmic") * np.sin(np.pi * time)
    A = ShortTimeFourier(len(x), get_window("hann", 64), hop=8, onesided=True)
    y = simulate.measure(A, 100 * x, gain=1, rng=0)

result = solve(A, y)
print(result)
figure = Figure((9, 3.4), layout="constrained")
left, right = figure.subplots(1, 2)
left.imshow(np.sqrt(abs(y.T)), origin="lower", aspect="auto", cmap="gray_r")
left.set(title="The spectrogram", xlabel="frame", ylabel="frequency bin")
right.plot(result.x[:400], linewidth=0.8)
right.set(title="The start of x", xlabel="sample")
figure.savefig("short_time_fourier.png", dpi=80)
