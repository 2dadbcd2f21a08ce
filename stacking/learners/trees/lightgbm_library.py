"""Prediction through LightGBM's C API.

Importing the `lightgbm` package also imports scikit-learn and pandas, which takes over a second.
"""

import ctypes
import runpy
import weakref
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

# Constants of c_api.h.
_DTYPE_FLOAT32 = 0
_DTYPE_FLOAT64 = 1
_PREDICT_RAW_SCORE = 1


class NativeBooster:
    """A model in LightGBM's text format, which the shared library has parsed."""

    def __init__(self, model_text: bytes) -> None:
        library = _load_library()
        self._handle = ctypes.c_void_p()
        iteration_count = ctypes.c_int()
        _check_status(
            library.LGBM_BoosterLoadModelFromString(
                model_text, ctypes.byref(iteration_count), ctypes.byref(self._handle)
            )
        )
        # At exit, a daemon thread may still be predicting.
        weakref.finalize(self, library.LGBM_BoosterFree, self._handle).atexit = False
        output_count = ctypes.c_int()
        _check_status(
            library.LGBM_BoosterNumModelPerIteration(self._handle, ctypes.byref(output_count))
        )
        self._output_count = output_count.value
        self._iteration_count = iteration_count.value
        self._is_forest = b"\naverage_output\n" in model_text.partition(b"\nTree=")[0]

    def predict_scores(self, values: np.ndarray, iteration_count: int) -> np.ndarray:
        """Return the raw scores of the first `iteration_count` iterations, on one thread."""
        is_single_precision = values.dtype == np.float32
        values = np.ascontiguousarray(values, np.float32 if is_single_precision else np.float64)
        row_count, column_count = values.shape
        scores = np.empty((row_count, self._output_count))
        _check_status(
            _load_library().LGBM_BoosterPredictForMat(
                self._handle,
                ctypes.c_void_p(values.ctypes.data),
                _DTYPE_FLOAT32 if is_single_precision else _DTYPE_FLOAT64,
                row_count,
                column_count,
                1,  # is_row_major
                _PREDICT_RAW_SCORE,
                0,  # start_iteration
                int(iteration_count),
                b"num_threads=1",
                ctypes.byref(ctypes.c_int64()),  # out_len
                ctypes.c_void_p(scores.ctypes.data),
            )
        )
        if self._is_forest:  # its raw score is the sum of its trees, not their mean
            scores /= min(iteration_count, self._iteration_count)
        return scores[:, 0] if self._output_count == 1 else scores


@cache
def _load_library() -> ctypes.CDLL:
    """Load the shared library with the package's own loader, which imports no other module."""
    spec = find_spec("lightgbm")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'lightgbm'", name="lightgbm")
    library = runpy.run_path(str(Path(spec.origin).with_name("libpath.py")))["_LIB"]
    library.LGBM_GetLastError.restype = ctypes.c_char_p
    return library


def _check_status(status: int) -> None:
    if status:
        raise RuntimeError(f"LightGBM failed: {_load_library().LGBM_GetLastError().decode()}")
