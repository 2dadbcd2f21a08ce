import pytest

from stacking import Stack, Stage
from synthetic_data import SMALL_LIGHTGBM, make_table


@pytest.fixture(scope="session")
def binary_model():
    table = make_table().select("a", "b", "colour", "flag")
    return Stack([Stage("p", "flag", [SMALL_LIGHTGBM])], ["flag"]).fit(table)
