from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
import pytest

from stacking.core.threads import limit_native_threads
from stacking.learners.base import FitContext, LabelledData
from stacking.scoring.objectives import Objective
from stacking.tables.matrix import describe_columns, to_matrix
from synthetic_data import make_table

CLASSES = {"binary": ("0", "1"), "multiclass": ("a", "b", "c")}


@pytest.fixture(autouse=True)
def use_one_native_thread():
    """Limit BLAS and OpenMP as the executor does. On small tables, more threads are slower."""
    with limit_native_threads():
        yield


@pytest.fixture(scope="session")
def table():
    """Return 900 synthetic rows, with missing values in column `b`."""
    return make_table(900).with_columns(b=pl.when(pl.col("b") > -1).then("b"))


@pytest.fixture(scope="session")
def build_context(table):
    """Return a function that builds a `FitContext` for an objective, from rows of `table`."""
    features = table.select("a", "b", "colour")
    x = to_matrix(features, describe_columns(features))
    values = table["value"].to_numpy()
    large_amounts = table["amount"].clip(0).to_numpy() * 1e4
    labels = {
        "binary": table["flag"].to_numpy().astype(float),
        "multiclass": table["kind"].rank("dense").to_numpy() - 1.0,
        "regression": values,
        "absolute": values,
        "poisson": large_amounts,
        "tweedie": large_amounts,
        "gamma": 1e6 * np.exp(values / 4),
    }

    def build_fit_context(objective_name, rows=range(600), *, size=1, **settings):
        data = LabelledData(
            x=x, y=labels[objective_name], weight=np.ones(len(x)), group=np.arange(len(x))
        )
        objective = Objective.from_name(objective_name)
        return FitContext(
            data=data.take_rows(np.array(rows)),
            objective=replace(objective, classes=CLASSES.get(objective_name, ())),
            size=size,
            **settings,
        )

    return build_fit_context


@dataclass
class RecordingMonitor:
    """An early-stopping monitor that keeps the losses, and stops after `max_iterations`."""

    sets: list
    max_iterations: int
    losses: list = field(default_factory=list)

    def record(self, losses, patience):
        assert len(losses) == len(self.sets)
        self.losses.append(losses)
        return len(self.losses) < self.max_iterations


@pytest.fixture
def build_monitor():
    return RecordingMonitor
