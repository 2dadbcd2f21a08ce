"""Fit AutoGluon or FLAML on DIRECTORY/train.parquet, and score it on DIRECTORY/test.parquet.

The result goes to DIRECTORY/NAME.json. This script runs in the peer's environment, which has
only that peer, so each is imported inside its function.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error


def fit_autogluon(
    train: pd.DataFrame, target: str, is_binary: bool, limit_seconds: float, model_directory: Path
) -> Any:
    from autogluon.tabular import TabularPredictor

    metric = "log_loss" if is_binary else "root_mean_squared_error"
    model = TabularPredictor(target, eval_metric=metric, path=str(model_directory), verbosity=0)
    model.fit(
        train,
        presets="best_quality_v150",
        time_limit=limit_seconds,
        dynamic_stacking=False,
        ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
    )
    return model


def fit_flaml(train: pd.DataFrame, target: str, is_binary: bool, limit_seconds: float) -> Any:
    from flaml import AutoML

    model = AutoML(
        task="classification" if is_binary else "regression",
        metric="log_loss" if is_binary else "rmse",
        time_budget=limit_seconds,
        verbose=0,
        seed=0,
    )
    model.fit(train.drop(columns=target), train[target])
    return model


def benchmark_peer(name: str, directory: Path, target: str, limit_seconds: float) -> None:
    train = pd.read_parquet(directory / "train.parquet")
    test = pd.read_parquet(directory / "test.parquet")
    y_true = test.pop(target)
    is_binary = train[target].nunique() == 2
    if name == "autogluon":
        model = fit_autogluon(train, target, is_binary, limit_seconds, directory / name)
    else:
        object_dtypes = dict.fromkeys(test.select_dtypes(exclude="number"), object)
        test = test.astype(object_dtypes)
        model = fit_flaml(train.astype(object_dtypes), target, is_binary, limit_seconds)

    start_time = time.perf_counter()
    y_pred = model.predict_proba(test) if is_binary else model.predict(test)
    prediction_seconds = time.perf_counter() - start_time
    compute_loss = log_loss if is_binary else root_mean_squared_error
    result = {"loss": compute_loss(y_true, y_pred), "prediction_seconds": prediction_seconds}
    (directory / f"{name}.json").write_text(json.dumps(result))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["autogluon", "flaml"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("target")
    parser.add_argument("limit_seconds", type=float)
    benchmark_peer(**vars(parser.parse_args()))
