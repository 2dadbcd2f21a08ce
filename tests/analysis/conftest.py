import pytest

from stacking import Forest, Stack, Stage
from synthetic_data import make_table


@pytest.fixture(scope="session")
def binary_table():
    """Return a table in which `flag` depends on `a` and `colour` only."""
    return make_table(800).select("a", "b", "colour", "now", "flag")


@pytest.fixture(scope="session")
def forest_model(binary_table):
    return Stack([Stage("p", "flag", [Forest(30, leaf=10)])], ["flag"]).fit(binary_table)
