"""`phaseless show`."""

from typing import Annotated

from typer import Argument, Option


def show(
    source: Annotated[str, Argument(metavar="FILE", help="Or FILE:NAME, a folder or a pattern.")],
    shape: Annotated[str | None, Option(help="Of one frame of raw binary: 130,128.")] = None,
    dtype: Annotated[str | None, Option(help="Of raw binary, such as float32 or >u2.")] = None,
) -> int:
    """List the arrays in a file; of a single array, print the values as they are read."""
    import numpy as np

    from phaseless.io.read import Contents

    contents = Contents.of(source, shape, dtype)
    choices = contents.choices()
    if len(choices) > 1 and not next(iter(choices.values())).doubt:
        for name, entry in choices.items():
            what = "missing" if entry.is_absent else f"{entry.shape} {entry.dtype}"
            print(f"{source}:{name}  {what}" if contents.name is None else name)
    else:
        array = contents.pick()
        with np.printoptions(threshold=200, linewidth=100, precision=12):
            print(f"{array.shape} {array.dtype}\n{array}")
    return 0
