"""Finding the columns of a related table that hold a target under another name."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from stacking.related.join import gather_events
from stacking.related.keys import KEY_COLUMN
from stacking.related.links import CUTOFF_COLUMN, RelatedLinker
from stacking.tables.categories import normalise_categories
from stacking.tables.column_names import LINE_COLUMN

_MAX_ROW_COUNT = 20_000
_MAX_EVENTS_PER_ROW = 5
# With fewer keys outside the most frequent value, two columns may agree by chance.
_MIN_INFORMATIVE_KEY_COUNT = 10
_MIN_KEYS_PER_LABEL = 5


def find_target_copies(
    linker: RelatedLinker, rows: pl.DataFrame, table: pl.DataFrame, target_names: Sequence[str]
) -> list[str]:
    """Return the columns of `table` that equal a target of `rows`, up to a renaming of labels."""
    rows = rows.gather_every(1 + len(rows) // _MAX_ROW_COUNT)
    links = linker.link_rows(rows, table, "The table")
    excluded_names = {LINE_COLUMN, *linker.spec.table_link_names, *linker.spec.ignore}
    names = [
        name
        for name, dtype in table.schema.items()
        if name not in excluded_names and not dtype.is_nested() and dtype != pl.Binary
    ]
    is_sampled = pl.int_range(pl.len()).over(CUTOFF_COLUMN) < _MAX_EVENTS_PER_ROW
    row_indices = links.row_cutoffs.to_frame().with_row_index()
    pairs = links.events.filter(is_sampled).join(row_indices, on=CUTOFF_COLUMN)
    cells = gather_events(table, names, replace(links, events=pairs))
    labels = [normalise_categories(rows[name].gather(pairs["index"])) for name in target_names]
    return [
        name
        for name in names
        if any(_is_copy(normalise_categories(cells[name]), y, pairs[KEY_COLUMN]) for y in labels)
    ]


def _is_copy(values: pl.Series, labels: pl.Series, keys: pl.Series) -> bool:
    pairs = pl.DataFrame({"value": values, "label": labels, "key": keys}).drop_nulls().unique()
    label_counts = pairs["label"].unique_counts().sort()
    if label_counts.head(-1).sum() < _MIN_INFORMATIVE_KEY_COUNT:
        return False
    if (pairs["value"] == pairs["label"]).all():
        return True
    label_count = len(label_counts)
    is_one_to_one = pairs.n_unique(["value", "label"]) == pairs["value"].n_unique() == label_count
    return is_one_to_one and label_count * _MIN_KEYS_PER_LABEL <= pairs["key"].n_unique()
