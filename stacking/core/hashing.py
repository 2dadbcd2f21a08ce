"""SHA-256 hashes of values and files."""

import hashlib
from pathlib import Path

import numpy as np


def compute_hash(*values: object) -> str:
    """Hash arrays and bytes by their contents, and any other value by its `repr`."""
    hasher = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            # A memoryview with a zero in its shape cannot be cast.
            if value.size:
                hasher.update(np.ascontiguousarray(value).data.cast("B"))
            hasher.update(repr((value.shape, value.dtype.str)).encode())
        elif isinstance(value, bytes):
            hasher.update(value)
        else:
            hasher.update(repr(value).encode())
    return hasher.hexdigest()


def compute_file_hash(path: Path) -> str:
    """Hash the contents of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
