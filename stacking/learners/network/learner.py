"""The network learner, and its fitted model."""

from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from stacking.core.errors import StackingError
from stacking.learners.base import (
    Capabilities,
    FitContext,
    compute_base_margins,
    compute_intercept,
    get_monotone_constraints,
)
from stacking.learners.network.inputs import NetworkInputEncoder
from stacking.learners.network.layers import (
    NetworkInputs,
    Weights,
    compute_outputs,
    initialise_weights,
)
from stacking.learners.network.schedule import CHECKPOINT_COUNT, Schedule
from stacking.learners.validation import (
    check_fraction,
    check_positive_integer,
    check_positive_number,
)
from stacking.scoring.objectives import Objective
from stacking.serialization.registry import storable
from stacking.tables.matrix import FeatureMatrix

_PREDICTION_BATCH_SIZE = 256
# In checkpoints. It is long because the loss often falls again as the learning rate decays.
_PATIENCE = 7
_MAX_OUTPUT = 30.0
# Labels under a log link are skewed, so their extremes do not bound a plausible prediction.
_MAX_LOG_LINK_OUTPUT = 7.0


@storable
@dataclass(frozen=True, kw_only=True)
class NetworkModel:
    """A fitted network. `checkpoints` holds its weights at `first_size` and at the later sizes.

    A prediction's margin is the base margin plus `output_scale` times the clipped output.
    """

    encoder: NetworkInputEncoder
    checkpoints: tuple[Weights, ...]
    first_size: int
    intercept: np.ndarray
    output_scale: float
    output_bounds: tuple[float, float]
    objective: Objective

    def predict(self, x: FeatureMatrix, size: int) -> np.ndarray:
        index = int(np.clip(size - self.first_size, 0, len(self.checkpoints) - 1))
        inputs = self.encoder.transform(x)
        # In single precision, a row's prediction would depend on the other rows of its batch.
        inputs = inputs._replace(numbers=inputs.numbers.astype(np.float64))
        return self.predict_encoded(self.checkpoints[index], inputs, x)

    def predict_encoded(
        self, weights: Weights, inputs: NetworkInputs, x: FeatureMatrix
    ) -> np.ndarray:
        """Return the predictions of `weights` for `x`, which `inputs` encodes."""
        base_margins = compute_base_margins(x, self.intercept)
        outputs = np.empty((len(x), self.intercept.size))
        for start in range(0, len(x), _PREDICTION_BATCH_SIZE):
            rows = slice(start, start + _PREDICTION_BATCH_SIZE)
            outputs[rows] = compute_outputs(weights, inputs.take_rows(rows), np)
        lower_bound, upper_bound = self.output_bounds
        outputs = outputs.clip(lower_bound, upper_bound).reshape(base_margins.shape)
        return self.objective.apply_inverse_link(base_margins + self.output_scale * outputs)


@storable
@dataclass(frozen=True, kw_only=True)
class Network:
    """A multilayer perceptron for tables, in the style of RealMLP, trained on one CPU core.

    Numbers are scaled robustly and get a learned periodic embedding, categories are one-hot
    encoded or embedded, and each input has a learned scale. Early stopping selects one of 16
    checkpoints along a cosine schedule. It supports every objective, weights and offsets, but no
    monotone constraints. Training needs JAX, and prediction only NumPy.

    Parameters
    ----------
    width
        The number of units in each hidden layer.
    depth
        The number of hidden layers.
    epochs
        The length of the schedule, in passes over the training rows.
    min_steps
        The minimum length of the schedule in gradient steps, which applies to small tables.
    batch_size
        The number of rows in each step.
    optimiser
        "adam", or "muon", which orthogonalises the hidden layers' updates and takes twice as long.
    learning_rate
        The peak learning rate.
    weight_decay
        The decoupled weight decay, per unit of the learning rate.
    dropout
        The fraction of hidden units that each step omits.
    frequency
        The initial standard deviation of the embeddings' frequencies, in cycles per interquartile
        range. A higher value fits finer detail.
    """

    width: int = 128
    depth: int = 3
    epochs: float = 40
    min_steps: int = 600
    batch_size: int = 128
    optimiser: str = "adam"
    learning_rate: float = 0.004
    weight_decay: float = 1.0
    dropout: float = 0.15
    frequency: float = 0.2
    name = "network"
    size = CHECKPOINT_COUNT
    watches = True
    capabilities = Capabilities(supports_monotone_constraints=False)

    def check(self, objective: Objective, x: FeatureMatrix) -> None:
        for name in ("width", "depth", "min_steps", "batch_size"):
            check_positive_integer(self, name, getattr(self, name))
        for name in ("epochs", "learning_rate", "frequency"):
            check_positive_number(self, name, getattr(self, name))
        if self.weight_decay != 0:
            check_positive_number(self, "weight_decay", self.weight_decay)
        check_fraction(self, "dropout", self.dropout, includes_one=False)
        if self.optimiser not in ("adam", "muon"):
            raise StackingError(
                f"Network(optimiser={self.optimiser!r}) is unknown. Use 'adam' or 'muon'."
            )
        if any(get_monotone_constraints(x)):
            raise StackingError(
                "Network does not support a stage's `rising` or `falling`. Use LightGBM or Linear."
            )

    def fit(self, training: FitContext) -> NetworkModel:
        # Importing JAX is slow, and a saved model does not need it.
        from stacking.learners.network.optimisation import TrainingRows, train_network

        data = training.data
        rng = np.random.default_rng(training.seed)
        model, labels, base_margins = _prepare_model(training)
        inputs = model.encoder.transform(data.x)
        initial_weights = initialise_weights(
            inputs,
            rng,
            layer_widths=[self.width] * self.depth,
            output_count=labels.shape[1],
            category_count=model.encoder.category_count,
            frequency=self.frequency,
        )
        schedule = Schedule(
            step_count=max(self.min_steps, self.epochs * len(data) / self.batch_size),
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
        )
        progress = train_network(
            initial_weights,
            TrainingRows(inputs, labels, base_margins, data.weight.astype(np.float32)),
            schedule,
            rng,
            objective=training.objective,
            optimiser=self.optimiser,
            dropout=self.dropout,
            weight_decay=self.weight_decay,
        )
        validation_sets = [
            (rows, model.encoder.transform(rows.x)) for rows in training.validation_sets
        ]

        def compute_validation_losses(weights: Weights) -> list[float]:
            return [
                rows.compute_mean_loss(
                    model.objective, model.predict_encoded(weights, encoded, rows.x)
                )
                for rows, encoded in validation_sets
            ]

        checkpoints = []
        with closing(progress):
            for weights in progress:
                training.check_deadline()
                if weights is None:
                    continue
                checkpoints.append(weights)
                if not training.watch and len(checkpoints) >= training.size:
                    break
                if training.watch and not training.watch.record(
                    compute_validation_losses(weights), _PATIENCE
                ):
                    break
        if training.watch:
            return replace(model, checkpoints=tuple(checkpoints))
        return replace(model, checkpoints=(checkpoints[-1],), first_size=len(checkpoints))


def _prepare_model(training: FitContext) -> tuple[NetworkModel, np.ndarray, np.ndarray]:
    """Return a model without checkpoints, and the labels and base margins on its output scale."""
    data = training.data
    objective = training.objective
    intercept = compute_intercept(training)
    base_margins = compute_base_margins(data.x, intercept)
    labels = objective.encode_labels(data.y)
    output_scale = 1.0
    output_bounds = (-_MAX_OUTPUT, _MAX_OUTPUT)
    if objective.has_identity_link:
        residuals = labels - base_margins
        power = 1 if objective.kind == "absolute" else 2
        moment = float(np.average(np.abs(residuals) ** power, weights=data.weight))
        output_scale = moment ** (1 / power) or 1.0
        labels = residuals / output_scale
        base_margins = np.zeros(len(data))
        output_bounds = (float(labels.min()), float(labels.max()))
    elif objective.has_log_link:
        label_mean = np.average(labels, weights=data.weight) or 1.0
        labels = labels / label_mean
        base_margins = base_margins - np.log(label_mean)
        output_bounds = (-_MAX_LOG_LINK_OUTPUT, _MAX_LOG_LINK_OUTPUT)
    model = NetworkModel(
        encoder=NetworkInputEncoder.fit(data.x),
        checkpoints=(),
        first_size=1,
        intercept=intercept,
        output_scale=output_scale,
        output_bounds=output_bounds,
        objective=objective,
    )
    shape = (len(data), -1)
    return model, np.float32(labels.reshape(shape)), np.float32(base_margins.reshape(shape))
