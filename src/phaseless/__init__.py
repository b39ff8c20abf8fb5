"""Phase retrieval: recover x from y ≈ |Ax|², and learn whether the answer is right."""

import lazy_loader

# The public names are those of __init__.pyi. Each loads on first use, so that commands start fast.
__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("estimators")  # needs an extra, which `import *` and `help` must not ask for


def __dir__() -> list[str]:
    return [*__all__]
