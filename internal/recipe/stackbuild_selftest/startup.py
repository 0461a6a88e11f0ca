"""Makes importing a framework cheaper, as that is most of what a rank does."""

import contextlib
import gc
from typing import Iterator


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Keeps the garbage collector away from the objects that the block makes, which last as long as the process.

    It would otherwise search them many times over, during the import and again as Python exits. Whatever the checks
    make afterwards is collected as usual.
    """
    gc.disable()
    try:
        yield
    finally:
        # Python 3.6 lacks this.
        if hasattr(gc, "freeze"):
            gc.freeze()
        gc.enable()
