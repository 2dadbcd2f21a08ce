import polars as pl
import pytest

from stacking import Linear, Stack, Stage, Stepwise
from synthetic_data import make_table


@pytest.mark.parametrize(
    "column",
    [pl.lit(None, pl.Float64), pl.lit(3.0), pl.col("a") * 2**20, pl.col("flag").cast(pl.Float64)],
    ids=["missing", "constant", "collinear", "separating"],
)
def test_stepwise_keeps_a_useful_column_beside_a_degenerate_one(column):
    table = make_table(200).select("a", "flag", other=column)
    stage = Stage("s", "flag", [Linear(penalty=0.01)], prepare=[Stepwise()])
    assert Stack([stage], ["flag"]).fit(table).score.lift > 0
