"""A stack with a user's learner, step, metric and expressions, and scikit-learn objects."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import stacking as s


@dataclass(frozen=True)
class Median:
    value: float = 0.0
    name = "median"
    size = 1
    watches = False

    def check(self, objective, x):
        """Accept every objective."""

    def fit(self, training):
        return Median(float(np.median(training.data.y)))

    def predict(self, x, size):
        return np.full(len(x), self.value)


@dataclass(frozen=True)
class Shift(s.Rule):
    of: str

    @property
    def reads(self):
        return (self.of,)

    def learn(self, table, judge):
        return float(np.mean(judge.truths[0] - table[self.of].to_numpy()))

    def apply(self, state, table):
        return table[self.of] + state


def compute_absolute_error(y_true, y_pred, weight):
    return np.average(np.abs(y_true - y_pred), weights=weight)


def recipe():
    trees = s.LightGBM(patience=3, n_estimators=10, num_leaves=4)
    learners = [
        Median(),
        trees,
        Ridge(),
        s.Estimator(Ridge(2)),
        s.Linear(knots=3),
        s.CatBoost(iterations=5, depth=2),
    ]
    steps = [
        s.Stage("moves", s.changed("next_cover", "cover"), [trees]),
        s.Stage(
            "value",
            "car_value",
            learners,
            uses=["moves"],
            prepare=[StandardScaler(), s.Transformer(StandardScaler(), ["age"])],
        ),
        s.Formula("discounted", pl.col("value") * (1 - pl.col("moves") / 10)),
        Shift("shifted", "discounted"),
    ]
    features = [
        (pl.col("bonus") / pl.col("age")).alias("ratio"),
        s.History("customer", order="start").previous("bonus"),
        s.Lookup("local", by=["region"], group="customer", of={"age": pl.col("age")}),
    ]
    return s.Stack(
        steps,
        ["car_value", "y", "claims", "amount", "next_cover", "net_amount", "grade"],
        s.Folds(3, group="customer"),
        features=features,
        metric=s.Metric("absolute error", compute_absolute_error),
        id="id",
    )
