import polars as pl
import pytest


@pytest.fixture
def table(rng):
    """Return 100 rows whose label is the sum of the columns, so that each member adds to a blend.

    With five folds, inner fits have 60 rows, outer fits 80, and the refit 100.
    """
    x = rng.normal(size=(100, 4))
    return pl.DataFrame(x, schema=list("abcd")).with_columns(y=x.sum(axis=1))
