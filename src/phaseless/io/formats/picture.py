"""One camera frame as PNG, BMP or JPEG."""

import warnings
from pathlib import Path

import numpy as np

from phaseless.arrays import Array
from phaseless.io.entry import Entries, Entry, Request, Unreadable

COLOUR = (
    "it is in colour. Write FILE:red, FILE:green or FILE:blue for the channel that has the light"
)


def entries(path: Path, request: Request) -> Entries:
    from PIL import Image

    with warnings.catch_warnings(action="error"), Image.open(path) as image:
        if image.format == "PNG" and getattr(image, "n_frames", 1) > 1:
            raise Unreadable("it is an animation. Save its frames as a TIFF stack, or one a file")
        if image.mode in ("1", "L", "I", "F") or image.mode.startswith("I;16"):
            return {"": Entry.held(np.asarray(image))}
        if image.format == "PNG":  # Pillow would cut 16-bit colours to 8
            from imagecodecs import png_decode

            return channels(png_decode(path.read_bytes()))
        return channels(np.asarray(image.convert("RGB")))


def channels(pixels: Array, doubt: str = COLOUR) -> Entries:
    """Grey levels that were saved as colours, or else each colour by its name."""
    colours = np.moveaxis(pixels, -1, 0)[: 3 if pixels.shape[-1] > 2 else 1]
    named = {
        name: Entry.held(colour, doubt)
        for name, colour in zip(("red", "green", "blue"), colours, strict=False)
    }
    return named | {"": named["red"]} if (colours == colours[0]).all() else named
