"""Detection of expressions whose value in one row depends on other rows."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

# polars reports these operations as not row-separable although they often are: the first three
# call a Python function, and the last may infer its format. They are written as in `str(pl.Expr)`.
_OPAQUE_OPERATIONS = (".python_udf(", ".fold(", ".reduce(", ".str.strptime(")
_WINDOW_OPERATION = ".over("
_ORDERED_WINDOW_OPERATION = ".over(partition_by:"
_ISOLATED_GROUP_COUNT = 8
_RELATIVE_TOLERANCE = 1e-6
_ROW_INDEX_COLUMN = "\0row"


def depends_on_other_rows(
    table: pl.DataFrame, expression: pl.Expr, *, allow_ordered_windows: bool = False
) -> bool:
    """Return whether the value of `expression` in a row can depend on other rows of `table`.

    The expression tree decides this for built-in operations, whatever the data. An expression that
    it cannot decide, such as `map_batches`, is evaluated on subsets of `table`.
    `allow_ordered_windows` exempts each `over(KEYS, order_by=ORDER)` and all that is inside it.

    >>> table = pl.DataFrame({"x": [1.0, 1.0]})
    >>> depends_on_other_rows(table, pl.col("x") * 2)
    False
    >>> depends_on_other_rows(table, pl.col("x") / pl.col("x").max())
    True
    """
    schema = table.schema
    pending_nodes = [expression]
    window_keys = []
    is_undecided = False
    while pending_nodes:
        node = pending_nodes.pop()
        if _is_elementwise(node, schema):
            continue
        node = node.meta.undo_aliases()
        if allow_ordered_windows and (keys := _get_ordered_window_keys(node)):
            window_keys.append(keys)
        elif _is_cross_row_operation(node, schema):
            return True
        else:
            is_undecided = True
            pending_nodes.extend(node.meta.pop())
    return is_undecided and _differs_on_subsets(table, expression, window_keys)


def has_window(expression: pl.Expr) -> bool:
    """Return whether `expression` calls `over`."""
    return _WINDOW_OPERATION in str(expression)


def is_proven_row_wise(expression: pl.Expr) -> bool:
    """Return whether polars proves, without a table, that `expression` reads no other row."""
    schema = pl.Schema(dict.fromkeys(expression.meta.root_names(), pl.Unknown()))
    return _is_elementwise(expression, schema)


def find_window_order_columns(expression: pl.Expr) -> list[str]:
    """Return the columns that `expression` passes directly as the `order_by` of a window.

    >>> find_window_order_columns(pl.col("x").shift().over("group", order_by="day") + 1)
    ['day']
    """
    names = []
    pending_nodes = [expression]
    while pending_nodes:
        node = pending_nodes.pop().meta.undo_aliases()
        if _ORDERED_WINDOW_OPERATION not in str(node):
            continue
        inputs = node.meta.pop()
        is_window = _format_operation(node).startswith(_ORDERED_WINDOW_OPERATION)
        if is_window and inputs[0].meta.is_column():
            names.append(inputs[0].meta.output_name())
        pending_nodes += inputs
    return list(dict.fromkeys(names))


def _is_elementwise(node: pl.Expr, schema: pl.Schema) -> bool:
    """Return whether polars proves that `node` maps each row to one value, or is a constant."""
    try:
        return node.meta.is_row_separable(schema=schema) and (
            node.meta.is_length_preserving(schema=schema) or node.meta.is_scalar(schema=schema)
        )
    except pl.exceptions.PolarsError:
        # `pl.element()` and `pl.field()` cannot be resolved outside their parent node.
        return False


def _format_operation(node: pl.Expr) -> str:
    """Return the last method call of `node` as polars prints it, such as ".rank()"."""
    inputs = node.meta.pop()
    # `pop` returns the inputs in reverse order, so the receiver of the call is the last.
    return str(node).removeprefix(str(inputs[-1])) if inputs else ""


def _is_cross_row_operation(node: pl.Expr, schema: pl.Schema) -> bool:
    """Return whether the last operation of a non-elementwise `node` is known to read other rows."""
    operation = _format_operation(node)
    if operation.startswith(_WINDOW_OPERATION):
        return True
    if operation.startswith(_OPAQUE_OPERATIONS):
        return False
    inputs = node.meta.pop()
    if not all(_is_elementwise(input_node, schema) for input_node in inputs):
        return False
    # An operation on constants, such as a range of dates, reads no row.
    return any(input_node.meta.is_length_preserving(schema=schema) for input_node in inputs)


def _get_ordered_window_keys(node: pl.Expr) -> list[pl.Expr]:
    """Return the partition keys of `node` if it is a window with `order_by`, or else no keys."""
    if not _format_operation(node).startswith(_ORDERED_WINDOW_OPERATION):
        return []
    _order, *keys, _function = node.meta.pop()
    # polars gives a window without keys a literal one.
    return [key for key in keys if not key.meta.is_literal()]


def _differs_on_subsets(
    table: pl.DataFrame, expression: pl.Expr, window_keys: Sequence[Sequence[pl.Expr]]
) -> bool:
    """Return whether `expression` has other values on a subset of rows than on all of `table`."""
    input_names = list(dict.fromkeys(expression.meta.root_names()))
    if input_names and not expression.meta.has_multiple_outputs():
        table = table.select(input_names)
    all_values = _evaluate_expression(table, expression)
    for row_mask in _generate_row_masks(table, window_keys):
        try:
            subset_values = _evaluate_expression(table.filter(row_mask), expression)
        except pl.exceptions.ShapeError, pl.exceptions.OutOfBoundsError:
            return True
        if not all(map(_is_close, subset_values, all_values.filter(row_mask), strict=True)):
            return True
    return False


def _generate_row_masks(
    table: pl.DataFrame, window_keys: Sequence[Sequence[pl.Expr]]
) -> Iterator[np.ndarray]:
    """Yield the row subsets to compare. The rows of one window's group stay together."""
    group_ids = _compute_group_ids(table, window_keys)
    group_count = int(group_ids.max(initial=0)) + 1
    if group_count < 2:
        return
    # Any two IDs differ in a bit, so one split per bit separates every pair of rows. A window
    # costs a sort per evaluation, so an expression that has one is split only once.
    bit_count = 1 if window_keys else (group_count - 1).bit_length()
    for bit in range(bit_count):
        is_bit_set = (group_ids >> bit) % 2 == 1
        yield is_bit_set
        yield ~is_bit_set
    # A statistic such as a minimum may be equal in both halves of every split.
    rng = np.random.default_rng(0)
    for group_id in rng.choice(group_count, min(group_count, _ISOLATED_GROUP_COUNT), replace=False):
        yield group_ids == group_id


def _compute_group_ids(table: pl.DataFrame, window_keys: Sequence[Sequence[pl.Expr]]) -> np.ndarray:
    """Number the groups of the keys that all windows share. Without windows, number the rows."""
    if not window_keys:
        return np.arange(len(table))
    shared_keys = [
        key
        for key in window_keys[0]
        if all(any(map(key.meta.eq, keys)) for keys in window_keys[1:])
    ]
    if not shared_keys:
        return np.zeros(len(table), dtype=np.int64)
    first_row_index = pl.col(_ROW_INDEX_COLUMN).first().over(shared_keys)
    group_ids = table.with_row_index(_ROW_INDEX_COLUMN).select(first_row_index.rank("dense") - 1)
    return group_ids.to_series().to_numpy()


def _evaluate_expression(table: pl.DataFrame, expression: pl.Expr) -> pl.DataFrame:
    """Return the output columns of `expression`, with a scalar broadcast to every row."""
    row_index = pl.int_range(pl.len()).alias(_ROW_INDEX_COLUMN)
    return table.select(expression, row_index).drop(_ROW_INDEX_COLUMN)


def _is_close(actual: pl.Series, expected: pl.Series) -> bool:
    """Return whether two columns are equal, apart from floating-point rounding."""
    if not (actual.dtype.is_float() and expected.dtype.is_float()):
        return actual.equals(expected)
    return np.allclose(
        actual.to_numpy(), expected.to_numpy(), rtol=_RELATIVE_TOLERANCE, atol=0, equal_nan=True
    )
