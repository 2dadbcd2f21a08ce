"""The network's weights and forward pass, for both NumPy and JAX arrays."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

# Arrays by name. Those of the hidden layers are lists, with one array per layer.
type Weights = dict[str, Any]

_FREQUENCY_COUNT = 8
_NUMBER_EMBEDDING_WIDTH = 3
_CATEGORY_EMBEDDING_WIDTH = 8
# Embeddings start small, so that the network starts as a smooth function of its inputs.
_INITIAL_EMBEDDING_SCALE = 0.3


class NetworkInputs(NamedTuple):
    """Encoded rows. Each array has one row per table row, and may have no columns."""

    numbers: Any  # the scaled numbers that get a periodic embedding
    plain: Any  # other numbers, and indicators
    codes: Any  # rows of the embedding table, for columns with many categories

    def take_rows(self, rows: np.ndarray | slice) -> NetworkInputs:
        """Return the rows at `rows`. An index array of several dimensions gives several batches."""
        return NetworkInputs(self.numbers[rows], self.plain[rows], self.codes[rows])


def compute_outputs(
    weights: Weights, inputs: NetworkInputs, xp: Any, dropout_masks: Sequence[Any] = ()
) -> Any:
    """Return a row of outputs for each row of `inputs`. `xp` is `numpy` or `jax.numpy`.

    The periodic function and the activation are algebraic stand-ins for the sine and for SiLU,
    which are several times slower on a CPU. Activations have one column per row of `inputs`.
    """
    numbers = inputs.numbers.T
    row_count = numbers.shape[1]
    phases = weights["frequencies"][:, :, None] * numbers[:, None, :] + weights["phases"][..., None]
    sawtooth = 2 * (phases - xp.floor(phases)) - 1
    waves = 4 * sawtooth * (1 - xp.abs(sawtooth))
    number_embeddings = weights["projections"] @ waves
    category_embeddings = weights["categories"][inputs.codes]
    blocks = [
        numbers,
        number_embeddings.reshape(len(numbers) * _NUMBER_EMBEDDING_WIDTH, row_count),
        inputs.plain.T,
        category_embeddings.reshape(row_count, inputs.codes.shape[1] * _CATEGORY_EMBEDDING_WIDTH).T,
    ]
    activations = xp.concatenate(blocks) * weights["input_scales"][:, None]
    for index, matrix in enumerate(weights["hidden"]):
        margins = matrix @ activations + weights["biases"][index][:, None]
        activations = margins * (0.5 + 0.5 * margins / xp.sqrt(1 + margins * margins))
        if dropout_masks:
            activations = activations * dropout_masks[index]
    return activations.T @ weights["output"] + weights["output_bias"]


def initialise_weights(
    inputs: NetworkInputs,
    rng: np.random.Generator,
    *,
    layer_widths: Sequence[int],
    output_count: int,
    category_count: int,
    frequency: float,
) -> Weights:
    """Return random weights, under which the outputs are nearly 0."""
    number_count = inputs.numbers.shape[1]
    code_count = inputs.codes.shape[1]
    is_number_used = inputs.numbers.any(axis=0)
    # Padding, and levels without training rows, get weights of 0.
    is_used = np.r_[
        is_number_used,
        is_number_used.repeat(_NUMBER_EMBEDDING_WIDTH),
        inputs.plain.any(axis=0),
        np.ones(code_count * _CATEGORY_EMBEDDING_WIDTH),
    ]
    embedding_variance = _NUMBER_EMBEDDING_WIDTH * _INITIAL_EMBEDDING_SCALE**2
    plain_variance = float(np.square(inputs.plain).sum(axis=1).mean())
    input_variance = is_number_used.sum() * (1 + embedding_variance) + plain_variance + code_count

    def draw_normal(scale: float, *shape: int) -> np.ndarray:
        return (scale * rng.standard_normal(shape)).astype(np.float32)

    first_scale = 0.7 / np.sqrt(max(input_variance, 1))
    hidden = [draw_normal(first_scale, layer_widths[0], len(is_used)) * is_used.astype(np.float32)]
    hidden += [draw_normal(fan_in**-0.5, width, fan_in) for fan_in, width in pairwise(layer_widths)]
    projection_scale = _INITIAL_EMBEDDING_SCALE / _FREQUENCY_COUNT**0.5
    return {
        "frequencies": draw_normal(frequency, number_count, _FREQUENCY_COUNT),
        "phases": rng.random((number_count, _FREQUENCY_COUNT), np.float32),
        "projections": draw_normal(
            projection_scale, number_count, _NUMBER_EMBEDDING_WIDTH, _FREQUENCY_COUNT
        ),
        "categories": np.zeros((category_count, _CATEGORY_EMBEDDING_WIDTH), np.float32),
        "input_scales": np.ones(len(is_used), np.float32),
        "hidden": hidden,
        "biases": [draw_normal(0.3, width) for width in layer_widths],
        "output": draw_normal(0.01, layer_widths[-1], output_count),
        "output_bias": np.zeros(output_count, np.float32),
    }
