import polars as pl
import pytest
from sklearn.preprocessing import PolynomialFeatures

from stacking import Linear, Stack, StackingError, Stage
from synthetic_data import make_table


def fit_polynomial_stack(**settings):
    table = make_table().select("a", "b", y=pl.col("a") * pl.col("b"))
    transformer = PolynomialFeatures(include_bias=False)
    stage = Stage("s", "y", [Linear(penalty=0)], prepare=[transformer], **settings)
    return Stack([stage], ["y"]).fit(table)


def test_transformer_output_reaches_the_learners():
    assert fit_polynomial_stack().score.score < 1e-4


def test_transformer_rejects_a_monotone_column():
    with pytest.raises(StackingError, match="monotone constraint of column 'b'"):
        fit_polynomial_stack(rising=["b"])
