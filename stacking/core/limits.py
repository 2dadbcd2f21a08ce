"""Size and memory limits, which reject an input before any fit."""

import psutil

from stacking.core.errors import StackingError

MAX_CLASS_COUNT = 500
MAX_FEATURE_COUNT = 20_000
MAX_UNPACKED_BYTES = 20 * 2**30
_BYTES_PER_GIGABYTE = 2**30


def get_available_memory() -> int:
    """Return the bytes that this process can allocate, within its address space limit."""
    available_bytes = psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        soft_limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if soft_limit > 0:
            available_bytes = min(available_bytes, soft_limit - process.memory_info().vms)
    return int(available_bytes)


def check_column_count(column_count: int, source_name: str) -> None:
    """Raise `StackingError` if `column_count` exceeds the limit, before any work per column."""
    if column_count > MAX_FEATURE_COUNT:
        raise StackingError(
            f"{source_name} has {column_count:,} columns to use, and the limit is "
            f"{MAX_FEATURE_COUNT:,}. Drop some columns."
        )


def check_table_size(row_count: int, feature_count: int, class_count: int, fold_count: int) -> None:
    """Raise `StackingError` if a table has too many features, or cannot fit in memory."""
    if feature_count > MAX_FEATURE_COUNT:
        raise StackingError(
            f"The table has {feature_count:,} features, and the limit is {MAX_FEATURE_COUNT:,}. "
            "Drop some columns."
        )
    # A lower bound: the float32 matrix, one fit's copy of it, and one stage's float64 predictions
    # in every outer fold.
    required_bytes = row_count * (2 * 4 * feature_count + 8 * fold_count * max(class_count, 1))
    available_bytes = max(get_available_memory(), 0)
    if required_bytes > available_bytes:
        raise StackingError(
            f"{row_count:,} rows of {feature_count:,} features need over "
            f"{_format_gigabytes(required_bytes)} of memory, and "
            f"{_format_gigabytes(available_bytes)} is available. Use fewer rows or columns."
        )


def get_max_unpacked_bytes() -> int:
    """Return the largest decompressed file size that can be read."""
    # Reading takes several times a file's size: the bytes, the decoded text and the cells.
    return max(0, min(MAX_UNPACKED_BYTES, get_available_memory() // 4))


def check_unpacked_size(byte_count: int, file_name: str) -> None:
    """Raise `StackingError` if a file that decompresses to `byte_count` bytes is too large."""
    # The margin covers a change in available memory since the caller read the limit.
    max_byte_count = get_max_unpacked_bytes() * 0.95
    if byte_count > max_byte_count:
        raise StackingError(
            f"{file_name} unpacks to more than {_format_gigabytes(max_byte_count)}, the limit on "
            "this machine. Use fewer rows, or save it as Parquet."
        )


def _format_gigabytes(byte_count: float) -> str:
    return f"{byte_count / _BYTES_PER_GIGABYTE:.1f} GB"
