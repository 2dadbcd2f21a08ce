import polars as pl
import pytest


@pytest.fixture
def rows(rng):
    """Rows that share keys at different times. Customers from 12 up have no events."""
    return pl.DataFrame(
        {"customer_id": rng.integers(14, size=60), "day": rng.integers(20, size=60)}
    )


@pytest.fixture
def events(rng):
    amounts = pl.Series(1e6 + rng.normal(size=200)).scatter(range(0, 200, 5), None)
    return pl.DataFrame(
        {
            "customer_id": rng.integers(12, size=200),
            "day": rng.integers(20, size=200),
            "amount": amounts,
            "kind": rng.choice(["a", "b", "c"], 200),
        }
    )
