"""The wavefront of a `PointSpread`: Zernike terms from coarse to fine, and then any detail."""
