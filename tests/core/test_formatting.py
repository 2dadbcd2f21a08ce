import polars as pl
import pytest

from stacking.core.formatting import format_score_summary, round_score_columns


@pytest.mark.parametrize(
    ("lift", "expected"),
    [
        (0.5, "poisson deviance is 25.0% better"),
        (-0.5, "poisson deviance is 25.0% worse"),
        (0.2, "not significantly better"),
    ],
)
def test_format_score_summary_compares_lift_with_standard_error(lift, expected):
    scores = {"metric": "poisson", "higher_is_better": False, "baseline": 2.0, "lift_se": 0.1}
    assert expected in format_score_summary(scores | {"lift": lift})


def test_round_score_columns_rounds_only_lifts_and_standard_errors():
    table = pl.DataFrame({"score": 1234.5, "lift": 1234.5, "lift_se": 1234.5})
    assert round_score_columns(table).row(0) == (1234.5, 1230, 1200)
