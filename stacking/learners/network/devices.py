"""Private single-threaded JAX devices, and compiled programs that they share.

JAX's default CPU device has one thread per core, which would exceed `jobs` and make sums depend on
the machine. Configuring it would change the user's own JAX, so each running fit has its own client.
"""

import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from threading import Lock
from typing import Any
from unittest.mock import patch

import jax
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from jaxlib.xla_client import make_cpu_client

_MAX_CACHED_PROGRAM_COUNT = 16
_lock = Lock()
_idle_devices: list[Device] = []


@dataclass(frozen=True)
class Device:
    """A CPU client with one thread."""

    client: Any = field(repr=False)

    def put_arrays(self, arrays: Any) -> Any:
        """Return a copy of a tree of arrays, on this device."""
        return jax.device_put(jax.tree.map(np.array, arrays), self.client.devices()[0])

    def load_program(
        self, function: Callable[..., Any], settings: Hashable, *arguments: Any
    ) -> Any:
        """Return `partial(function, settings)`, compiled for arguments shaped like `arguments`.

        The program overwrites its first argument. Each shape is compiled once in a process.
        """
        leaves, structure = jax.tree.flatten(arguments)
        shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        with _lock:
            entry = _get_cache_entry(function, settings, structure, shapes)
            if not entry:
                compiled_function = jax.jit(partial(function, settings), donate_argnums=0)
                entry += serialize(compiled_function.lower(*self.put_arrays(arguments)).compile())
        payload, input_structure, output_structure = entry
        return deserialize_and_load(payload, input_structure, output_structure, self.client)


@lru_cache(maxsize=_MAX_CACHED_PROGRAM_COUNT)
def _get_cache_entry(*key: Hashable) -> list[Any]:
    """Return the list that holds the serialised program of `key`. It is empty at first."""
    return []


@contextmanager
def acquire_device() -> Iterator[Device]:
    """Yield a device that no other thread uses, under JAX's default numerical settings."""
    with _lock:
        if not _idle_devices:
            # A client reads its thread count from this variable, once, when it is created.
            with patch.dict(os.environ, PJRT_NPROC="1"):
                _idle_devices.append(Device(make_cpu_client(asynchronous=False)))
        device = _idle_devices.pop()
    try:
        # These settings apply to the current thread only.
        with (
            jax.default_device(device.client.devices()[0]),
            jax.enable_x64(False),
            jax.disable_jit(False),
            jax.default_matmul_precision("float32"),
            jax.numpy_rank_promotion("allow"),
            jax.numpy_dtype_promotion("standard"),
            jax.transfer_guard("allow"),
        ):
            yield device
    finally:
        _idle_devices.append(device)
