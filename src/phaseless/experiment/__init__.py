"""From an experiment file, or flags, to the arguments of `solve`."""
