"""Describing a run's predictions in scores.json, and reading them back from a run directory."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from stacking.core.errors import StackingError
from stacking.core.hashing import compute_file_hash
from stacking.core.versions import get_library_versions
from stacking.runs.id_matching import match_ids
from stacking.scoring.builtin_metrics import METRIC_NAMES
from stacking.scoring.metrics import Metric, get_metric
from stacking.scoring.positive_class import needs_positive_class
from stacking.scoring.results import ScoredPredictions
from stacking.scoring.scorer import Scorer
from stacking.scoring.targets import Target, check_metric
from stacking.tables.row_ids import join_id_names, pack_ids, to_id_names

_FILE_HASH_LENGTH = 16


def describe_predictions(
    scored: ScoredPredictions, metric: Any, column_names: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the entries of scores.json that `SavedRun` needs to interpret oof.parquet."""
    scorer = scored.scorer
    targets = [
        {
            "name": target.name,
            "task": target.task,
            "classes": target.classes,
            "labels": target.labels,
            "answer": final_prediction.name,
            "before_decision": raw_prediction.name,
        }
        for target, final_prediction, raw_prediction in zip(
            scorer.targets, scored.final_predictions, scored.raw_predictions, strict=True
        )
    ]
    return {
        "metric_setting": metric if isinstance(metric, str) else scorer.metric.name,
        "higher_is_better": scorer.metric.higher_is_better,
        "rows": len(scored.fold),
        "columns": dict(column_names),
        "targets": targets,
    }


def describe_provenance(
    command: str, seed: int | None, input_paths: Mapping[str, Path]
) -> dict[str, Any]:
    """Return the entries of scores.json that are needed to reproduce a run."""
    file_hashes = {
        name: compute_file_hash(path)[:_FILE_HASH_LENGTH] for name, path in input_paths.items()
    }
    return {
        "command": command,
        "seed": seed,
        "versions": get_library_versions(),
        "data": file_hashes,
    }


@dataclass(frozen=True)
class SavedRun:
    """The scores.json and oof.parquet of a finished run."""

    directory: Path
    scores: dict[str, Any]
    oof: pl.DataFrame

    @classmethod
    def open(cls, directory: Path) -> SavedRun:
        """Read the run in `directory`."""
        try:
            scores = json.loads((directory / "scores.json").read_bytes())
            with (directory / "oof.parquet").open("rb") as file:
                return cls(directory, scores, pl.read_parquet(file))
        except (OSError, ValueError, pl.exceptions.PolarsError) as error:
            raise StackingError(
                f"{directory} is not a finished run. Pass a directory that has a run's "
                "scores.json and oof.parquet."
            ) from error

    @property
    def id_columns(self) -> list[str]:
        return to_id_names(self.scores["columns"]["id"])

    @property
    def id_name(self) -> str | None:
        """The name of `ids`, if the run has ID columns."""
        return join_id_names(self.id_columns) or None

    @property
    def ids(self) -> pl.Series:
        """The ID of each scored row, or its row number if the run has no IDs."""
        return self._get_column("id" if self.id_name else "row")

    @property
    def metric_setting(self) -> str:
        """The metric's name with its parameters, such as "cost:5:1"."""
        return self.scores["metric_setting"]

    @property
    def is_simulated(self) -> bool:
        return self.scores["simulated"]

    @property
    def source_rows(self) -> np.ndarray:
        """Each scored row's index in the training table."""
        return self._get_column("row").to_numpy()

    @property
    def fold(self) -> np.ndarray:
        return self._get_column("fold").to_numpy()

    @property
    def group_ids(self) -> np.ndarray:
        return self._get_column("unit").to_numpy()

    @property
    def validation(self) -> dict[str, Any]:
        """The validation scheme, as recorded or else as the folds and groups imply."""
        if "validation" in self.scores:
            return self.scores["validation"]
        group_count = len(np.unique(self.group_ids))
        if self.fold.min() > 0:  # the first time blocks are never scored
            scheme = "time"
        elif group_count < len(self.oof):
            scheme = "grouped"
        else:
            scheme = "random"
        return {"scheme": scheme, "columns": [], "groups": group_count}

    def select_metric(self, requested_metric: str | None) -> str:
        """Return `requested_metric`, or else the run's metric, which must be a built-in one."""
        if requested_metric:
            return requested_metric
        try:
            get_metric(self.metric_setting)
        except StackingError as error:
            raise StackingError(
                f"{self.directory} was scored with the custom metric {self.metric_setting!r}, "
                "whose code a run does not store. "
                f"Pass --metric with one of {', '.join(METRIC_NAMES)}."
            ) from error
        return self.metric_setting

    def build_scored_predictions(self, metric: str | None = None) -> ScoredPredictions:
        """Return the out-of-fold predictions, under `metric` or else the run's metric.

        A run does not store its baseline, so the result's `baseline` is the predictions themselves.
        """
        targets = []
        final_predictions = []
        raw_predictions = []
        for entry in self.scores["targets"]:
            target = Target(
                entry["name"], entry["task"], tuple(entry["classes"]), tuple(entry["labels"])
            )
            targets.append(target)
            final_predictions.append(self._get_prediction(entry["answer"], target))
            raw_predictions.append(self._get_prediction(entry["before_decision"], target))
        scorer = self._build_scorer(tuple(targets), self.select_metric(metric))
        scored = ScoredPredictions(
            scorer=scorer,
            final_predictions=final_predictions,
            raw_predictions=raw_predictions,
            baseline=final_predictions,
            fold=self.fold,
        )
        return scored.with_metric(scorer.metric)

    def align_predictions(
        self, reference: SavedRun, metric: str | None = None
    ) -> ScoredPredictions:
        """Return the out-of-fold predictions in the row order of `reference`."""
        return self.build_scored_predictions(metric).take_rows(self.match_rows(reference))

    def match_rows(self, reference: SavedRun) -> np.ndarray:
        """Return the index in this run of each row of `reference`.

        Rows are matched by ID if both runs have one of as many columns, and else by row number.
        """
        role = "id" if 0 < len(self.id_columns) == len(reference.id_columns) else "row"
        return match_ids(
            reference._get_column(role),
            self._get_column(role),
            f"The run {reference.directory}",
            f"the run {self.directory}",
        )

    def _build_scorer(self, targets: tuple[Target, ...], metric: str) -> Scorer:
        has_exposure = bool(self.scores["columns"].get("exposure"))
        scorer = Scorer(
            metric=get_metric(metric),
            targets=targets,
            truths=tuple(target.encode_labels(self.oof) for target in targets),
            weight=self._get_column("weight").to_numpy(),
            group=self.group_ids,
            exposure=self._get_column("exposure").to_numpy() if has_exposure else None,
        )
        for target in targets:
            check_metric(target, self.oof, scorer.metric)
            if metric != self.metric_setting and self.scores.get("positive") is None:
                self._check_positive_class(target, scorer.metric)
        return scorer

    def _check_positive_class(self, target: Target, metric: Metric) -> None:
        if needs_positive_class(target, self.oof, metric):
            raise StackingError(
                f"The metric {metric.name} depends on which class is positive, and in "
                f"{self.directory} the default, {target.classes[1]!r}, is the majority class. "
                "Fit the runs with --positive, or choose another metric."
            )

    def _get_column(self, role: str) -> pl.Series:
        return pack_ids(self.oof.select(self.scores["columns"][role]))

    def _get_prediction(self, step_name: str, target: Target) -> pl.Series:
        """Return a step's prediction for `target`, undoing the flattening of struct columns."""
        if step_name in self.oof.columns:
            return self.oof[step_name]
        if target.task == "change":
            return self.oof[f"{step_name}_{target.name}"]
        probabilities = {label: self.oof[f"{step_name}_{label}"] for label in target.classes}
        return pl.DataFrame(probabilities).to_struct(step_name)


def check_same_outcomes(first: Scorer, second: Scorer, run_names: str) -> None:
    """Raise unless the two scorers have the same targets, classes and labels."""
    first_classes = [(target.name, target.classes) for target in first.targets]
    second_classes = [(target.name, target.classes) for target in second.targets]
    for first_target, second_target in zip(first.targets, second.targets, strict=False):
        if first_target.task == "binary" and first_target.classes == second_target.classes[::-1]:
            raise StackingError(
                f"{run_names} have different positive classes, {first_target.classes[1]!r} and "
                f"{second_target.classes[1]!r}. Fit both with the same --positive."
            )
    is_same = first_classes == second_classes and all(
        np.allclose(first_labels, second_labels, equal_nan=True)
        for first_labels, second_labels in zip(first.truths, second.truths, strict=True)
    )
    if not is_same:
        raise StackingError(
            f"{run_names} have different targets or labels. Pass runs on the same training table."
        )
