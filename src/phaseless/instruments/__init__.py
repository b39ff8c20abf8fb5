"""One file for each instrument: its physics, its parameters and its first guess."""

import phaseless.operators  # noqa: F401  (it gives these their public names, so it must load first)
