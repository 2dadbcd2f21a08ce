"""The logit link and its inverses. `scipy.special` has them too, but takes 0.3 s to import."""

import numpy as np


def compute_logit(probabilities: np.ndarray) -> np.ndarray:
    """Return the log-odds of `probabilities`, which are strictly between 0 and 1."""
    return np.log(probabilities / (1 - probabilities))


def compute_sigmoid(margins: np.ndarray) -> np.ndarray:
    """Return the probabilities whose log-odds are `margins`."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-margins))


def compute_softmax(margins: np.ndarray) -> np.ndarray:
    """Return the class probabilities for `margins`, which has one column per class."""
    exponentials = np.exp(margins - margins.max(axis=1, keepdims=True))
    return exponentials / exponentials.sum(axis=1, keepdims=True)
