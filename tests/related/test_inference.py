import polars as pl
import pytest

from stacking import Related, StackingError
from stacking.related.inference import JoinOptions, infer_specs
from stacking.tables.parsing import ParseOptions

ROWS = pl.DataFrame(
    {
        "id": [1, 2, 3, 4],
        "store_id": [1, 1, 2, 2],
        "date": ["2024-01-01", "2024-01-02"] * 2,
        "channel": ["web", "shop", "shop", "web"],
        "y": [0, 1, 0, 1],
    }
)


def infer_spec(table, keys=(), times=()):
    options = JoinOptions(
        keys=keys, times=times, fold_time=None, outcomes=["y"], parse_options=ParseOptions()
    )
    (spec,) = infer_specs(ROWS, {"t": pl.DataFrame(table)}, options)
    return spec


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"id": [1, 1, 2], "channel": ["web", "shop", "web"], "y": [0, 0, 1]}, ["id"]),
        ({"store_id": [1, 2], "channel": ["web", "web"]}, ["store_id"]),
        (ROWS.select("store_id", "date"), ["store_id", "date"]),
    ],
)
def test_key_is_inferred_from_shared_columns(table, expected):
    assert infer_spec(table).key_names == expected


def test_conflicting_id_columns_are_rejected():
    with pytest.raises(StackingError, match="--related-key"):
        infer_spec({"id": [1, 2, 3, 4], "store_id": [2, 2, 1, 2]})


def test_named_columns_may_differ_between_the_tables():
    spec = infer_spec({"order": [1], "sent": ["2024-01-01"]}, keys=["id=order"], times=["sent"])
    assert spec == Related("t", ["id"], foreign_key=["order"], time="date", event_time="sent")


@pytest.mark.parametrize("options", [{"keys": ["absent"]}, {"times": ["absent"]}])
def test_unknown_column_is_rejected(options):
    with pytest.raises(StackingError, match="'absent'"):
        infer_spec({"id": [1]}, **options)
