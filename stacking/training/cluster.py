"""Connecting to a Dask cluster by its scheduler's address."""

from collections.abc import Iterator
from contextlib import contextmanager

from joblib import parallel_config

from stacking.core.errors import StackingError

# The timeout for the scheduler, and then again for its first worker.
_TIMEOUT_SECONDS = 5


@contextmanager
def connect_to_cluster(address: str) -> Iterator[None]:
    """Run the fits of the enclosed block on the cluster whose scheduler is at `address`."""
    try:
        from distributed import Client
    except ImportError as error:
        raise StackingError("A cluster needs Dask: install oof-stacking's `dask` extra.") from error
    try:
        client = Client(address, timeout=_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise StackingError(
            f"No Dask scheduler responds at {address}. Start one, or check the address."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise StackingError(f"The scheduler at {address} has no workers. Start one.") from error
        with parallel_config(backend="dask"):
            yield
