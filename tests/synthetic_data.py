"""Synthetic tables with known structure, and small stacks for them."""

import numpy as np
import polars as pl
from scipy.special import expit

from stacking import LightGBM, Linear, Search
from stacking.recipes import Kit, blend, change_choose, claim_amount, several_targets

SMALL_LIGHTGBM = LightGBM(
    patience=3, n_estimators=20, learning_rate=0.3, num_leaves=4, min_data_in_leaf=5
)
SMALL_KIT = Kit([SMALL_LIGHTGBM, Linear()], [Search()])
OUTCOMES = ["flag", "kind", "value", "count", "amount", "next", "next2"]


def make_table(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    a, b, exposure = (
        rng.normal(size=rows),
        rng.normal(size=rows),
        rng.uniform(0.2, 1, rows),
    )
    colour, now = rng.choice(["red", "green", "blue"], rows), rng.choice(list("xyz"), rows)
    signal = 1.5 * a + (colour == "red")
    count, is_changed = (
        rng.poisson(exposure * np.exp(0.7 * a - 1)),
        rng.random(rows) < expit(3 * a - 1),
    )
    refund = (count == 0) * (rng.random(rows) < 0.1) * 20.0
    return pl.DataFrame(
        {
            "id": [f"{i:05}" for i in range(rows)],
            "a": a.round(4),
            "b": b.round(4),
            "colour": colour,
            "town": [f"t{k}" for k in rng.integers(40, size=rows)],
            "now": now,
            "now2": rng.integers(2, size=rows),
            "exposure": exposure.round(3),
            "flag": (rng.random(rows) < expit(signal)) * 1,
            "kind": np.array(["low", "mid", "top"])[
                np.digitize(signal + rng.normal(size=rows), [-1, 1])
            ],
            "value": (signal + 0.5 * rng.normal(size=rows)).round(4),
            "count": count,
            "amount": (count * rng.gamma(3, 300 * np.exp(0.3 * b)) - refund).round(2),
            "next": np.where(is_changed, np.where(b > 0, "x", "y"), now),
        }
    ).with_columns(next2=pl.when(pl.Series(is_changed)).then(1).otherwise("now2"))


def keep_outcomes(table, *kept_outcomes):
    """Return the features of `table`, and only the named outcomes."""
    return table.drop(name for name in [*OUTCOMES, "exposure"] if name not in kept_outcomes)


def build_recipe_stacks(kit=SMALL_KIT):
    """Return a stack of each built-in recipe, for the columns of `make_table`."""
    shared = {"outcomes": OUTCOMES, "id": "id"}
    classes = {"next": list("xyz"), "next2": list("01")}
    return {
        "binary": blend("flag", "binary", kit, **shared),
        "f1": blend("flag", "binary", kit, metric="f1", **shared),
        "multiclass": blend("kind", "multiclass", kit, metric="balanced_accuracy", **shared),
        "qwk": blend("kind", "multiclass", kit, metric="qwk", **shared),
        "regression": blend("value", "regression", kit, **shared),
        "rmsle": blend("count", "regression", kit, metric="rmsle", **shared),
        "count": claim_amount("count", "count", kit, exposure="exposure", **shared),
        "amount": claim_amount("amount", kit=kit, negatives=True, **shared),
        "severity": claim_amount(
            "amount", kit=kit, exposure="exposure", count="count", cap=2000, **shared
        ),
        "several": several_targets({"flag": "binary", "kind": "multiclass"}, kit, **shared),
        "change": change_choose({"next": "now"}, classes, kit, **shared),
        "plan": change_choose({"next": "now", "next2": "now2"}, classes, kit, **shared),
    }


def write_train_and_test(target="flag", rows=200, *other_outcomes):
    """Write train.csv and test.csv to the working directory, and return both tables."""
    table = keep_outcomes(make_table(rows + 40), target, *other_outcomes)
    train, test = table.head(rows), table.tail(40).drop(target)
    train.write_csv("train.csv")
    test.write_csv("test.csv")
    return train, test


def make_reviews(rng, row_count):
    """Return `review`, the binary `y` that it reveals in 90% of the rows, and a noise column."""
    positive_words = ["excellent", "superb", "delightful", "sturdy", "reliable"]
    negative_words = ["awful", "broken", "flimsy", "useless", "faulty"]
    vocabulary = ["".join(rng.choice(list("bcdfgklmnprst"), 5)) for _ in range(150)]
    is_positive = rng.random(row_count) < 0.5
    reviews = []
    for has_positive_word in is_positive:
        words = rng.choice(vocabulary, 6).tolist()
        words.insert(3, str(rng.choice(positive_words if has_positive_word else negative_words)))
        reviews.append(" ".join(words))
    y = np.where(rng.random(row_count) < 0.9, is_positive, ~is_positive).astype(int)
    return pl.DataFrame({"review": reviews, "noise": rng.normal(size=row_count), "y": y})
