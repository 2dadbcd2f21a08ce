import polars as pl
import pytest
from scipy.special import expit


@pytest.fixture
def rare_event_table(rng):
    """A logistic model in `x`, with about 9% positive rows."""
    x = rng.normal(size=3000)
    return pl.DataFrame({"x": x, "y": (rng.random(3000) < expit(1.3 * x - 3)).astype(int)})
