"""Upgrades of saved models from each released format to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Migration:
    """The differences between a format and its successor.

    `class_names` and `function_names` map old names to new ones. `field_names` does so for each
    class, and `added_fields` gives the values that reproduce the old behaviour. Both are keyed by
    the new class name, or by "Model" or "BlendModel" for the manifest's top-level fields. An added
    value is a JSON scalar or an empty tuple, which are the same before and after decoding.
    """

    class_names: Mapping[str, str]
    function_names: Mapping[str, str]
    field_names: Mapping[str, Mapping[str, str]]
    added_fields: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    def migrate_fields(self, class_name: str, state: Mapping[str, Any]) -> dict[str, Any]:
        """Return `state` with the fields that `class_name` has in the next format."""
        new_names = self.field_names.get(class_name, {})
        renamed = {new_names.get(name, name): value for name, value in state.items()}
        return {**self.added_fields.get(class_name, {}), **renamed}

    def migrate_json(self, node: Any) -> Any:
        """Return an encoded value with the names of the next format."""
        match node:
            case list():
                return [self.migrate_json(child) for child in node]
            case {"class": str(old_name), "fields": dict(state)}:
                name = self.class_names.get(old_name, old_name)
                state = {key: self.migrate_json(child) for key, child in state.items()}
                return {"class": name, "fields": self.migrate_fields(name, state)}
            case {"call": str(old_name), "arguments": arguments}:
                name = self.function_names.get(old_name, old_name)
                return {"call": name, "arguments": self.migrate_json(arguments)}
            case {"function": str(old_name)}:
                return {"function": self.function_names.get(old_name, old_name)}
            case dict():
                return {key: self.migrate_json(child) for key, child in node.items()}
        return node


_FORMAT_1_TO_2 = Migration(
    class_names={
        "Arithmetic": "ArithmeticFeature",
        "Averaged": "AveragedModel",
        "Candidates": "CandidateGenerator",
        "CellEncoding": "FittedTargetEncoder",
        "CellTable": "TargetEncodingTable",
        "Column": "ColumnSpec",
        "Decided": "DecisionState",
        "Design": "DesignMatrixEncoder",
        "Kept": "ColumnSelection",
        "Native": "NativeModelFile",
        "PathModel": "PenaltyPathModel",
        "PlanShape": "PlanEncoding",
        "Searched": "FittedFeatureSearch",
        "SomeClasses": "ClassSubsetModel",
        "Spelling": "ParseOptions",
        "StageFit": "FittedStage",
        "Transformed": "FittedTransformer",
    },
    function_names={
        "above_zero": "is_positive",
        "below_zero": "is_negative",
        "at_least": "is_at_least",
        "negated": "negate_column",
        "clipped": "clip_amount",
        "per_claim": "compute_severity",
        "one_or_more": "clip_min_one",
        "paid_claims": "count_paid_claims",
        "product": "multiply_columns",
        "midway": "average_columns",
        "difference": "subtract_columns",
        "positive_difference": "subtract_at_most_half",
        "logged": "apply_log1p",
        "unlogged": "apply_expm1",
        "date_part": "extract_date_part",
        "allstate_features": "build_allstate_features",
        "allstate_published_features": "build_allstate_published_features",
        "allstate_last_quotes": "select_allstate_last_quotes",
        "allstate_plan": "build_allstate_plan_column",
        "frempl_ordered": "build_frempl_ordinal_features",
        "fremtpl2_capped": "cap_fremtpl2_exposure",
        "fremtpl2_features": "build_fremtpl2_features",
        "fremtpl2_more_features": "build_fremtpl2_extended_features",
        "fremtpl2_deviance": "build_fremtpl2_metric",
        "fremtpl2_columns": "build_fremtpl2_submission_columns",
        "retention_interactions": "build_retention_interactions",
        "retention_complete": "is_retention_row_complete",
        "retention_products": "build_retention_products",
        "Objective.loss": "Objective.compute_loss",
    },
    added_fields={
        "ColumnSpec": {"normalises_unicode": False},
        "Folds": {"duplicate_keys": (), "keep_time": False},
        "ForestModel": {"label_quantiles": None},
        "Model": {"input_profile": None},
        "ParseOptions": {"column_formats": (), "placeholders": ()},
        "Schema": {"century_starts": ()},
        "Stack": {"id_features": (), "positive": None},
    },
    field_names={
        "ArithmeticFeature": {"left": "left_index", "sign": "operator", "right": "right_index"},
        "CandidateGenerator": {
            "shape": "encoding",
            "known": "known_plans",
            "shares": "plan_frequencies",
        },
        "CatBoostModel": {"trees": "model_file", "start": "intercept"},
        "ClassSubsetModel": {"present": "class_mask", "floor": "missing_class_probability"},
        "ColumnSelection": {"positions": "column_indices"},
        "ColumnSpec": {"direction": "monotone_constraint"},
        "DecisionState": {"numbers": "parameters"},
        "DesignMatrixEncoder": {
            "numbers": "numeric_indices",
            "fill": "fill_values",
            "flagged": "indicator_indices",
            "ramps": "spline_segments",
            "centre": "mean",
            "spread": "scale",
            "categories": "categorical_indices",
            "slots": "one_hot_indices",
        },
        "FittedFeatureSearch": {"cells": "target_encoder", "gaps": "missing_count_indices"},
        "FittedStage": {
            "features": "feature_names",
            "encodings": "encoders",
            "sizes": "member_sizes",
            "weights": "member_weights",
        },
        "FittedTargetEncoder": {"replaced": "dropped_indices"},
        "FittedTransformer": {"positions": "column_indices"},
        "ForestModel": {"floor": "min_prediction"},
        "KernelModel": {"points": "landmarks"},
        "LightGBMModel": {"trees": "model_file", "start": "intercept"},
        "Model": {
            "statistics": "feature_states",
            "stacks": "fold_states",
            "form": "submission_format",
        },
        "PenaltyPathModel": {"chosen": "selected_step"},
        "PlanEncoding": {
            "sizes": "class_counts",
            "earlier": "history_length",
            "likeliest": "top_k",
        },
        "Schema": {"kinds": "column_types", "spelling": "parse_options"},
        "TargetEncodingTable": {"positions": "column_indices"},
        "XGBoostModel": {"trees": "model_file", "start": "intercept", "linear": "is_linear"},
    },
)

_FORMAT_2_TO_3 = Migration(
    class_names={},
    function_names={},
    field_names={},
    added_fields={
        "ColumnSpec": {"sparse_width": 0},
        "Metric": {"is_relative": False},
        "Model": {"related_joins": ()},
        "Plans": {"portfolio": False},
        "Stack": {"related": (), "inner_folds": None, "time_limit": None},
        "Stage": {"portfolio": False},
    },
)

_FORMAT_3_TO_4 = Migration(
    class_names={},
    function_names={},
    field_names={},
    added_fields={
        "Model": {"compact_score": None, "is_compact": False, "background": None},
        "Stack": {"interval": None, "refits": 1},
    },
)


# Entry i upgrades format i + 1.
MIGRATIONS = (_FORMAT_1_TO_2, _FORMAT_2_TO_3, _FORMAT_3_TO_4)
FORMAT_VERSION = len(MIGRATIONS) + 1


def get_migrations(format_version: int) -> tuple[Migration, ...]:
    """Return the migrations that lead from `format_version` to the current format, in order."""
    return MIGRATIONS[format_version - 1 :]
