"""`phaseless show`."""

from typing import Annotated

from typer import Argument


def show(
    source: Annotated[str, Argument(metavar="FILE", help="Or FILE:NAME, a folder or a pattern.")],
) -> int:
    """List the arrays in a file; of a single array, print the values as they are read."""
    import numpy as np

    from phaseless.io.read import Contents

    contents = Contents.of(source)
    choices = contents.choices()
    if len(choices) > 1 and not next(iter(choices.values())).doubt:
        for name, entry in choices.items():
            print(
                f"{source}:{name}  {entry.shape} {entry.dtype}" if contents.name is None else name
            )
    else:
        array = contents.pick()
        with np.printoptions(threshold=200, linewidth=100, precision=12):
            print(f"{array.shape} {array.dtype}\n{array}")
    return 0
