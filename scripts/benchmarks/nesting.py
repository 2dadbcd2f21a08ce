"""Time a nested score and a final model on recidivism, against scikit-learn and mlxtend."""

import time
import warnings
from typing import Any

import polars as pl
from lightgbm import LGBMClassifier
from mlxtend.classifier import StackingCVClassifier
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_score
from timing import DATA_DIRECTORY

from stacking import LightGBM, Stack, Stage, read_table

TARGET = "Recidivism_Arrest_Year2"
MEMBER_PARAMETERS = {
    f"leaves{leaf_count}": {"n_estimators": 300, "learning_rate": 0.03, "num_leaves": leaf_count}
    for leaf_count in (8, 31)
}


def read_training_rows() -> pl.DataFrame:
    """Read the training rows, with categories as integer codes, which the peers require."""
    return (
        read_table(DATA_DIRECTORY / "recidivism/recidivism.csv")
        .filter(pl.col("Training_Sample") == 1)
        .select(pl.exclude("ID", "Training_Sample", "^Recidivism_.*$"), TARGET)
        .with_columns(pl.col(pl.String).rank("dense"))
    )


def build_stack() -> Stack:
    base_stages = [
        Stage(name, TARGET, [LightGBM(patience=None, **parameters)])
        for name, parameters in MEMBER_PARAMETERS.items()
    ]
    final_stage = Stage(
        "top", TARGET, [LogisticRegression()], uses=list(MEMBER_PARAMETERS), features=[]
    )
    return Stack([*base_stages, final_stage], outcomes=[TARGET])


def build_peers() -> dict[str, Any]:
    named_members = [
        (name, LGBMClassifier(verbosity=-1, **parameters))
        for name, parameters in MEMBER_PARAMETERS.items()
    ]
    members = [member for _, member in named_members]
    # Four inner folds match the stack's. scikit-learn's default is five.
    return {
        "scikit-learn": StackingClassifier(named_members, LogisticRegression(), cv=4),
        "scikit-learn, 5 inner folds": StackingClassifier(named_members, LogisticRegression()),
        "mlxtend": StackingCVClassifier(members, LogisticRegression(), use_probas=True, cv=4),
    }


def benchmark_nested_fit(table: pl.DataFrame) -> None:
    start_time = time.perf_counter()
    model = build_stack().fit(table)
    stack_seconds = time.perf_counter() - start_time
    print(f"stacking: log loss {model.score.score:.5f} in {stack_seconds:.1f} s")

    x = table.drop(TARGET).to_numpy()
    y = table[TARGET].to_numpy()
    outer_folds = PredefinedSplit(model.oof["fold"])
    for name, peer in build_peers().items():
        start_time = time.perf_counter()
        losses = -cross_val_score(peer, x, y, cv=outer_folds, scoring="neg_log_loss")
        peer.fit(x, y)
        peer_seconds = time.perf_counter() - start_time
        print(
            f"{name}: log loss {losses.mean():.5f} in {peer_seconds:.1f} s, "
            f"{peer_seconds / stack_seconds:.2f} times ours"
        )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    benchmark_nested_fit(read_training_rows())
