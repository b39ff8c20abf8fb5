"""A signal from its spectrogram, beside Griffin and Lim: python short_time_fourier.py [FILE.npz]

The file holds spectrogram (frames, frequencies from 0 up), window, hop and length, and center if
the frames are those of librosa or PyTorch.
"""

import sys
import warnings

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import get_window

from phaseless import ConvergenceWarning, solve
from phaseless.operators import ShortTimeFourier

if len(sys.argv) > 1:
    data, x = np.load(sys.argv[1]), None
    y, center = data["spectrogram"], data.get("center", False)
    A = ShortTimeFourier(data["length"], data["window"], data["hop"], onesided=True, center=center)
else:  # half a second of a sung vowel at 8 kHz
    time = np.arange(4000) / 8000
    turns = 2 * np.pi * np.cumsum(260 + 40 * np.sin(30 * time)) / 8000
    x = sum(np.sin(k * turns + k**2) / k for k in range(1, 12))
    x += 0.1 * np.random.default_rng(0).standard_normal(len(x))
    A = ShortTimeFourier(len(x), get_window("hann", 128), hop=32, onesided=True, center=True)
    y = A.intensity(x)

result = solve(A, y)
print(result)
with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
    textbook = solve(A, y, method="griffin_lim")

figure = Figure((11, 5.6), layout="constrained")
axes = figure.subplot_mosaic("abc;ddd", height_ratios=[2, 1])
pictures = {"The spectrogram": np.sqrt(y)} | {
    f"What {name} misses": np.sqrt(found.predicted) - np.sqrt(y)
    for name, found in (("griffin_lim", textbook), ("the default", result))
}
for key, (title, picture) in zip("abc", pictures.items(), strict=True):
    level = 20 * np.log10(abs(picture.T) / np.sqrt(y.max()) + 1e-9)
    image = axes[key].imshow(level, origin="lower", aspect="auto", cmap="magma", vmin=-70, vmax=0)
    axes[key].set(title=title, xlabel="frame", ylabel="frequency bin")
figure.colorbar(image, label="dB")
middle = slice(len(result.x) // 2, len(result.x) // 2 + 200)
if x is not None:
    axes["d"].plot(x[middle], color="0.8", linewidth=4, label="the truth")
for name, found in (("griffin_lim", textbook), ("the default", result)):
    sign = 1 if x is None else np.sign(found.x[middle] @ x[middle])
    axes["d"].plot(sign * found.x[middle], linewidth=0.9, label=name)
axes["d"].set(xlabel="sample, from the middle on")
axes["d"].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
figure.savefig("short_time_fourier.png", dpi=80)
