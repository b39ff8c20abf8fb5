"""A field behind known filters: python convolution.py [FILE.npz]

The file holds kernels and intensity, both as (filters, rows, columns).
"""

import sys

import numpy as np

from phaseless import simulate, solve
from phaseless.operators import Convolution
from phaseless.plots.images import field

if len(sys.argv) > 1:
    data = np.load(sys.argv[1])
    A, y = Convolution(data["kernels"]), data["intensity"]
else:
    picture = simulate.photograph((96, 96))
    A = Convolution(simulate.signal((6, 96, 96), rng=0))
    y = simulate.measure(A, (0.3 + picture) * np.exp(1j * picture[::-1]), gain=1, rng=1)

result = solve(A, y)
print(result)
field(result.x, result.seen).savefig("convolution.png", dpi=80)
