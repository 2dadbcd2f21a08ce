"""Training objectives: the loss, its link function, and the labels that it accepts."""

from dataclasses import dataclass

import numpy as np
import scipy

from stacking.core.errors import StackingError
from stacking.scoring.link_functions import compute_logit, compute_sigmoid, compute_softmax
from stacking.serialization.registry import storable

OBJECTIVE_NAMES = ("binary", "multiclass", "regression", "absolute", "poisson", "gamma", "tweedie")
EPSILON = 1e-15
_DEFAULT_POWERS = {"poisson": 1.0, "gamma": 2.0, "tweedie": 1.5}
# Its exponential still fits in a float32.
_MAX_LOG_MARGIN = 80


@storable
@dataclass(frozen=True)
class Objective:
    """A loss. A binary prediction is one probability, and a multiclass one has one per class."""

    kind: str
    classes: tuple[str, ...] = ()
    power: float = 0.0  # The Tweedie variance power: 1 is Poisson, and 2 is gamma.

    @classmethod
    def from_name(cls, name: str) -> Objective:
        """Parse one of `OBJECTIVE_NAMES`. `tweedie:1.3` sets the power, which defaults to 1.5."""
        kind, _, power_text = name.partition(":")
        if kind not in OBJECTIVE_NAMES or (power_text and kind != "tweedie"):
            raise StackingError(
                f"There is no objective {name!r}. Use one of {', '.join(OBJECTIVE_NAMES)}."
            )
        if not power_text:
            return cls(kind, power=_DEFAULT_POWERS.get(kind, 0.0))
        is_number = power_text.replace(".", "", 1).isdecimal()
        if not (is_number and 1 < float(power_text) < 2):
            raise StackingError(
                f"The power in {name!r} must be a number between 1 and 2, as in 'tweedie:1.5'."
            )
        return cls(kind, power=float(power_text))

    @property
    def is_classification(self) -> bool:
        """Whether the labels are class codes."""
        return self.kind in ("binary", "multiclass")

    @property
    def has_log_link(self) -> bool:
        """Whether the link is the logarithm, so that effects are multiplicative."""
        return self.power > 0

    @property
    def has_identity_link(self) -> bool:
        """Whether margins are predictions, so that effects are additive."""
        return self.kind in ("regression", "absolute")

    @property
    def link_name(self) -> str:
        """The name of the link function."""
        if self.has_log_link:
            return "log"
        return {"binary": "logit", "multiclass": "multinomial logit"}.get(self.kind, "identity")

    def apply_link(self, prediction: np.ndarray) -> np.ndarray:
        """Convert predictions on the response scale to margins."""
        if self.kind == "binary":
            return compute_logit(np.clip(prediction, EPSILON, 1 - EPSILON))
        if self.has_log_link or self.kind == "multiclass":
            return np.log(np.maximum(prediction, EPSILON))
        return prediction

    def apply_inverse_link(self, margin: np.ndarray) -> np.ndarray:
        """Convert margins to predictions on the response scale."""
        if self.kind == "binary":
            return compute_sigmoid(margin)
        if self.kind == "multiclass":
            return compute_softmax(margin)
        if self.has_log_link:
            return np.exp(np.minimum(margin, _MAX_LOG_MARGIN))
        return margin

    def encode_labels(self, y: np.ndarray) -> np.ndarray:
        """Return the labels in the shape of predictions: one-hot encoded if multiclass."""
        if self.kind == "multiclass":
            return np.eye(len(self.classes))[y.astype(np.int64)]
        return y

    def compute_best_constant(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return the constant with the lowest loss: the median, mean or class frequencies."""
        if self.kind == "absolute":
            return np.asarray(np.quantile(y, 0.5, weights=weight, method="inverted_cdf"))
        return np.asarray(np.average(self.encode_labels(y), axis=0, weights=weight))

    def compute_loss(self, y: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        """Return each row's log loss, deviance, absolute error or squared error."""
        if self.kind == "binary":
            label_probability = np.where(y == 1, prediction, 1 - prediction)
            return -np.log(np.maximum(label_probability, EPSILON))
        if self.kind == "multiclass":
            label_probability = prediction[np.arange(len(y)), y.astype(np.int64)]
            # A negative code is a class that the training rows lack.
            label_probability = np.where(y < 0, 0, label_probability)
            return -np.log(np.maximum(label_probability, EPSILON))
        if self.has_log_link:
            return _compute_deviance(np.maximum(y, 0), np.maximum(prediction, EPSILON), self.power)
        if self.kind == "absolute":
            return np.abs(y - prediction)
        return (y - prediction) ** 2

    def check_labels(self, y: np.ndarray, source_name: str) -> None:
        """Reject labels for which the loss is undefined. `source_name` starts the message."""
        if np.isinf(y).any():
            raise StackingError(
                f"{source_name} has infinite values. Correct them, or make them missing values."
            )
        if not self.has_log_link:
            return
        if invalid_values := describe_invalid_signs(y, allow_zero=self.kind != "gamma"):
            raise StackingError(
                f"{source_name} has {invalid_values}, for which the "
                f"{self.kind} loss is undefined. Use the task 'amount', which models those rows in "
                "a separate stage, or exclude them with `rows`."
            )


def describe_invalid_signs(y: np.ndarray, *, allow_zero: bool) -> str | None:
    """Return a phrase such as "3 negative value(s)", or None if every label has a valid sign."""
    invalid_count = int((y < 0).sum() if allow_zero else (y <= 0).sum())
    description = "negative" if allow_zero else "zero or negative"
    return f"{invalid_count:,} {description} value(s)" if invalid_count else None


def _compute_deviance(y: np.ndarray, mean: np.ndarray, power: float) -> np.ndarray:
    """Return each row's Tweedie deviance."""
    if power == 1:
        return 2 * (scipy.special.xlogy(y, y / mean) - y + mean)
    if power == 2:
        return 2 * (np.log(mean / y) + y / mean - 1)
    return 2 * (
        y ** (2 - power) / ((1 - power) * (2 - power))
        - y * mean ** (1 - power) / (1 - power)
        + mean ** (2 - power) / (2 - power)
    )
