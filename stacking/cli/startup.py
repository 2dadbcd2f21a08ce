"""Shortening the start and the exit of a command that runs for about a second."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def skip_collection_of_imports() -> Iterator[None]:
    """Pause the garbage collector in a block of imports, and skip its passes at exit.

    Modules live until the process ends, so those passes free nothing, and take a fifth of its time.
    """
    atexit.register(gc.freeze)
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
