"""Training the network by minibatch gradient descent, with JAX and Optax."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from stacking.learners.network.devices import acquire_device
from stacking.learners.network.layers import NetworkInputs, Weights, compute_outputs
from stacking.learners.network.schedule import STEPS_PER_CALL, Schedule
from stacking.scoring.objectives import Objective

_INPUT_SCALE_LEARNING_RATE_FACTOR = 3.0
_DECAYED_WEIGHT_NAMES = ("hidden", "output")
# Muon's updates are scaled to about the root mean square of Adam's.
_MUON_UPDATE_SCALE = 0.2
# Generating random bits is slow, so each dropout mask is a random slice of one longer array.
_DROPOUT_NOISE_MASK_COUNT = 4
_MAX_LOG_MARGIN = 20


class TrainingRows(NamedTuple):
    """Rows with their labels, which are scaled like the outputs plus `base_margins`."""

    inputs: NetworkInputs
    labels: Any  # one column per output
    base_margins: Any
    weight: Any


class _State(NamedTuple):
    weights: Weights
    averaged_weights: Weights
    optimiser_state: Any


class _Step(NamedTuple):
    batch: TrainingRows
    learning_rate: Any
    averaging_rate: Any
    dropout_offsets: Any


@dataclass(frozen=True)
class _ProgramSettings:
    """The settings that a compiled program depends on."""

    objective: Objective
    optimiser: str


def train_network(
    weights: Weights,
    rows: TrainingRows,
    schedule: Schedule,
    rng: np.random.Generator,
    *,
    objective: Objective,
    optimiser: str,
    dropout: float,
    weight_decay: float,
) -> Generator[Weights | None]:
    """Yield after each `STEPS_PER_CALL` steps: the averaged weights at a checkpoint, or None."""
    settings = _ProgramSettings(Objective(objective.kind, power=objective.power), optimiser)
    mask_length = len(weights["output"]) * schedule.batch_size
    is_kept = rng.random(_DROPOUT_NOISE_MASK_COUNT * mask_length) >= dropout
    dropout_noise = (is_kept / (1 - dropout)).astype(np.float32)
    offset_shape = (STEPS_PER_CALL, len(weights["hidden"]))
    batch_indices = _draw_batches(len(rows.weight), schedule.batch_size, rng)
    with acquire_device() as device:
        initialise_state = device.load_program(_initialise_state, settings, weights)
        state = initialise_state(device.put_arrays(weights))
        constants = device.put_arrays((dropout_noise, np.float32(weight_decay)))
        program = None
        for call_index, indices in zip(range(schedule.call_count), batch_indices, strict=False):
            learning_rates, averaging_rates = schedule.compute_rates(call_index)
            steps = _Step(
                batch=jax.tree.map(lambda values, indices=indices: values[indices], rows),
                learning_rate=learning_rates,
                averaging_rate=averaging_rates,
                dropout_offsets=rng.integers(
                    len(is_kept) - mask_length, size=offset_shape, dtype="i"
                ),
            )
            program = program or device.load_program(_run_steps, settings, state, steps, constants)
            state = program(state, steps, constants)
            if schedule.is_checkpoint(call_index):
                yield jax.tree.map(np.array, state.averaged_weights)
            else:
                yield None


def _draw_batches(
    row_count: int, batch_size: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield the row indices of `STEPS_PER_CALL` batches at a time, from shuffled epochs."""
    index_count = STEPS_PER_CALL * batch_size
    indices = np.zeros(0, np.int64)
    while True:
        while len(indices) < index_count:
            indices = np.r_[indices, rng.permutation(row_count)]
        yield indices[:index_count].reshape(STEPS_PER_CALL, batch_size)
        indices = indices[index_count:]


def _build_optimiser(name: str) -> optax.GradientTransformation:
    """Return the transformation from gradients to update directions."""
    adam = optax.scale_by_adam(b2=0.95)
    if name == "adam":
        return adam

    def scale_update(update: Any, _: Any) -> Any:
        return update * (_MUON_UPDATE_SCALE * max(update.shape) ** 0.5)

    muon = optax.chain(
        optax.contrib.scale_by_muon(
            ns_steps=3,
            beta=0.9,
            nesterov=False,
            weight_dimension_numbers=lambda matrices: jax.tree.map(
                lambda _: optax.contrib.MuonDimensionNumbers(), matrices
            ),
        ),
        optax.stateless_with_tree_map(scale_update),
    )
    return optax.partition(
        {"adam": adam, "muon": muon},
        lambda weights: {key: "muon" if key == "hidden" else "adam" for key in weights},
    )


def _initialise_state(settings: _ProgramSettings, weights: Weights) -> _State:
    return _State(weights, weights, _build_optimiser(settings.optimiser).init(weights))


def _run_steps(
    settings: _ProgramSettings, state: _State, steps: _Step, constants: tuple[Any, Any]
) -> _State:
    """Take one step for each entry along the first axis of `steps`."""
    dropout_noise, weight_decay = constants
    optimiser = _build_optimiser(settings.optimiser)

    def take_step(state: _State, step: _Step) -> tuple[_State, None]:
        batch = step.batch
        mask_shape = (len(state.weights["output"]), len(batch.weight))
        masks = [
            jax.lax.dynamic_slice_in_dim(dropout_noise, offset, prod(mask_shape))
            for offset in step.dropout_offsets
        ]
        masks = [mask.reshape(mask_shape) for mask in masks]

        def compute_batch_loss(weights: Weights) -> Any:
            margins = batch.base_margins + compute_outputs(weights, batch.inputs, jnp, masks)
            return jnp.mean(batch.weight * _compute_loss(settings.objective, margins, batch.labels))

        gradients = jax.grad(compute_batch_loss)(state.weights)
        directions, optimiser_state = optimiser.update(gradients, state.optimiser_state)
        directions["input_scales"] *= _INPUT_SCALE_LEARNING_RATE_FACTOR
        for name in _DECAYED_WEIGHT_NAMES:
            directions[name] = optax.tree.add_scale(
                directions[name], weight_decay, state.weights[name]
            )
        weights = optax.tree.add_scale(state.weights, -step.learning_rate, directions)
        averaged = optax.incremental_update(weights, state.averaged_weights, step.averaging_rate)
        return _State(weights, averaged, optimiser_state), None

    return jax.lax.scan(take_step, state, steps)[0]


def _compute_loss(objective: Objective, margins: Any, labels: Any) -> Any:
    """Return each row's negative log likelihood, up to a constant."""
    if objective.kind == "multiclass":
        return optax.softmax_cross_entropy(margins, labels)
    margins = margins[:, 0]
    labels = labels[:, 0]
    if objective.kind == "binary":
        return optax.sigmoid_binary_cross_entropy(margins, labels)
    if objective.kind == "absolute":
        return jnp.abs(margins - labels)
    if objective.kind == "regression":
        return optax.l2_loss(margins, labels)

    def integrate_exponential(rate: float) -> Any:
        bounded = jnp.clip(margins, -_MAX_LOG_MARGIN, _MAX_LOG_MARGIN)
        return jnp.exp(rate * bounded) / rate if rate else bounded

    power = objective.power
    return integrate_exponential(2 - power) - labels * integrate_exponential(1 - power)
