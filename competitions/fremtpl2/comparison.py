"""The out-of-fold scores of frequency, severity and pure premium, each against its GLM."""

from dataclasses import replace

import numpy as np
import polars as pl

from competitions.fremtpl2.policies import AMOUNT, COUNT
from stacking import Model


def build_comparison_tables(model: Model) -> dict[str, pl.DataFrame]:
    """Compare the model with the GLMs. The reference stack is compared with itself."""
    result = model.training_result
    predictions = result.predictions
    prefix = "" if "premium" in predictions.columns else "glm_"
    claim_counts = result.outcomes[COUNT].cast(pl.Float64).to_numpy()
    amounts = result.outcomes[AMOUNT].cast(pl.Float64).to_numpy()

    amount_target = replace(model.targets[0], name=AMOUNT, task="amount")
    premium_scorer = replace(result.scorer, targets=(amount_target,), truths=(amounts,))
    severity_scorer = replace(
        premium_scorer, truths=(amounts / claim_counts.clip(1),), weight=claim_counts, exposure=None
    )
    all_rows = np.arange(len(predictions))
    comparisons = [
        ("frequency", result.scorer, all_rows),
        ("severity", severity_scorer.with_metric("gamma"), np.flatnonzero(claim_counts)),
        ("premium", premium_scorer.with_metric("tweedie"), all_rows),
        ("premium", premium_scorer.with_metric("gini"), all_rows),
    ]
    records = []
    for quantity, full_scorer, row_indices in comparisons:
        scorer = full_scorer.take_rows(row_indices)
        model_columns = [predictions[f"{prefix}{quantity}"].gather(row_indices)]
        glm_columns = [predictions[f"glm_{quantity}"].gather(row_indices)]
        lift = scorer.compute_difference(model_columns, glm_columns)
        records.append(
            {
                "part": quantity,
                "metric": scorer.metric.name,
                "model": scorer.compute_score(model_columns),
                "glm": scorer.compute_score(glm_columns),
                "lift": lift.value,
                "lift_se": lift.standard_error,
            }
        )
    records.append(
        {
            "part": "premium",
            "metric": "share of the observed total",
            "model": float(predictions[f"{prefix}premium"].sum()) / amounts.sum(),
            "glm": float(predictions["glm_premium"].sum()) / amounts.sum(),
        }
    )
    return {"comparison": pl.DataFrame(records)}
