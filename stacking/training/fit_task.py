"""The unit of work: one member of a stage, fitted on one set of training folds."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stacking.core.errors import StackingError
from stacking.encoders.base import FittedEncoder
from stacking.learners.base import FitContext, FittedLearner, LabelledData, Learner
from stacking.learners.constant import Constant, ConstantModel
from stacking.learners.convergence import (
    record_convergence_warnings,
    summarise_convergence_warnings,
)
from stacking.learners.meta.class_subset import ClassSubsetModel
from stacking.splitting.folds import EXTRA_FOLD
from stacking.training.dataset import SharedData
from stacking.training.early_stopping import (
    MultiFoldEarlyStopping,
    SelectedSizes,
    split_groups_in_half,
)
from stacking.training.encoding_task import EncodingResult, EncodingTask, has_label_variation
from stacking.training.time_budget import Clock

_FINITE_CHECK_ROW_COUNT = 100
_MIN_DOMINANT_LABEL_FRACTION = 0.8


@dataclass(frozen=True, kw_only=True)
class FitResult:
    """The output of a `FitTask`. `predictions` and `best_sizes` are per validation fold."""

    encoders: tuple[FittedEncoder, ...]
    model: FittedLearner | None
    predictions: list[np.ndarray]
    best_sizes: list[int]
    has_constant_labels: bool
    convergence_warning: str | None  # the message of a solver that did not converge
    encoding_convergence_warning: str | None
    cpu_seconds: float
    encoding_cpu_seconds: float
    wall_seconds: float
    prediction_seconds: float  # the part of `wall_seconds` that predicted the validation folds
    truncated_size: int | None  # where a size or time limit ended early stopping
    encoding_wall_seconds: float = 0.0
    is_from_cache: bool = False


@dataclass(frozen=True)
class _FittedModel:
    """A model, and the sizes that each validation fold selected."""

    model: FittedLearner
    sizes: list[SelectedSizes]
    truncated_size: int | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class FitTask:
    """Fits `learner` on the rows of `encoding_task`, and predicts its validation folds.

    With a `size`, the validation folds do not influence the fit. Without one, they select it by
    early stopping, up to `size_limit`. The result holds the model and its encoders only if
    `keeps_model` is true.
    """

    encoding_task: EncodingTask
    member_name: str
    learner: Learner
    size: int | None
    keeps_model: bool
    size_limit: int | None = None

    @property
    def cost(self) -> float:
        """The relative duration, for scheduling and progress."""
        fold_count = count_training_folds(self.encoding_task)
        return self.encoding_task.stage.estimate_fit_cost(self.learner) * fold_count

    def run(
        self,
        shared: SharedData,
        encoding: EncodingResult | None,
        threads: int,
        clock: Clock = time.perf_counter,
        max_seconds: float | None = None,
    ) -> FitResult:
        """Fit and predict. Early stopping ends the fit once `max_seconds` have passed."""
        wall_start_time = clock()
        training_data, *validation_data = self.encoding_task.load_rows(shared, encoding)
        start_time = time.thread_time()
        objective = self.encoding_task.objective
        has_constant_labels = not has_label_variation(training_data)
        learner = self.learner
        # A plan stage derives its own labels and features, one row per candidate.
        if objective.kind != "plan" and (
            has_constant_labels or _has_constant_features(training_data)
        ):
            learner = Constant()
        size = self.learner.size if self.size is None else self.size
        context = FitContext(
            training_data, objective, size, seed=self.encoding_task.seed, threads=threads
        )

        def is_at_limit(size: int) -> bool:
            is_late = max_seconds is not None and clock() - wall_start_time > max_seconds
            is_cancelled = context.is_overdue is not None and context.is_overdue()
            return size == self.size_limit or is_late or is_cancelled

        with record_convergence_warnings() as messages:
            fitted = self._fit_model(learner, context, validation_data, is_at_limit)
        context.check_deadline()
        model = fitted.model
        sizes = fitted.sizes
        prediction_start_time = clock()
        predictions = [
            _predict_fold(model, data, fold_sizes)
            for data, fold_sizes in zip(validation_data, sizes, strict=True)
        ]
        prediction_seconds = clock() - prediction_start_time
        if self.encoding_task.stage.portfolio:
            sample_rows = np.arange(min(len(training_data), _FINITE_CHECK_ROW_COUNT))
            sample = training_data.x.take_rows(sample_rows)
            self._check_finite(predictions or [model.predict(sample, size)])
        return FitResult(
            encoders=encoding.encoders if encoding and self.keeps_model else (),
            model=model if self.keeps_model else None,
            predictions=predictions,
            best_sizes=[fold_sizes.best for fold_sizes in sizes],
            has_constant_labels=has_constant_labels,
            convergence_warning=summarise_convergence_warnings(messages),
            encoding_convergence_warning=encoding.convergence_warning if encoding else None,
            cpu_seconds=time.thread_time() - start_time,
            encoding_cpu_seconds=encoding.cpu_seconds if encoding else 0.0,
            wall_seconds=clock() - wall_start_time,
            prediction_seconds=prediction_seconds,
            truncated_size=fitted.truncated_size,
        )

    def _check_finite(self, predictions: Sequence[np.ndarray]) -> None:
        if not all(np.isfinite(values).all() for values in predictions):
            raise StackingError(
                f"{self.member_name!r} predicted NaN or infinite values. Change its settings, or "
                "remove it from `learners`."
            )

    def _fit_model(
        self,
        learner: Learner,
        context: FitContext,
        validation_data: Sequence[LabelledData],
        is_at_limit: Callable[[int], bool],
    ) -> _FittedModel:
        """Fit `learner` on the classes that have training rows, and select each fold's sizes."""
        classes = np.array(context.objective.classes, dtype=object)
        class_mask = np.isin(np.arange(len(classes)), context.data.y)
        row_count = len(context.data)
        missing_class_probability = 0.5 / (row_count + 1)
        lacks_binary_class = context.objective.kind == "binary" and class_mask.sum() == 1
        if lacks_binary_class and self.size is None and context.data.x.offset is None:
            # At a probability of 0, the rows of the missing class would have the same loss whatever
            # the inner folds select, so selection and calibration would disregard them.
            probability = np.abs(context.data.y[0] - missing_class_probability)
            constant_model = ConstantModel(
                np.asarray(context.objective.apply_link(probability)), context.objective
            )
            return _FittedModel(constant_model, [SelectedSizes(1, (1, 1))] * len(validation_data))
        if context.objective.kind != "multiclass" or row_count == 0 or class_mask.all():
            return self._fit_with_early_stopping(learner, context, validation_data, is_at_limit)
        fitted = self._fit_with_early_stopping(
            learner,
            replace(
                context,
                data=_renumber_classes(context.data, class_mask),
                objective=replace(context.objective, classes=tuple(classes[class_mask])),
            ),
            [_renumber_classes(data, class_mask) for data in validation_data],
            is_at_limit,
        )
        model = ClassSubsetModel(fitted.model, class_mask, missing_class_probability)
        return replace(fitted, model=model)

    def _fit_with_early_stopping(
        self,
        learner: Learner,
        context: FitContext,
        validation_data: Sequence[LabelledData],
        is_at_limit: Callable[[int], bool],
    ) -> _FittedModel:
        if self.size is not None or not learner.watches:
            fixed_sizes = SelectedSizes(context.size, (context.size, context.size))
            return _FittedModel(learner.fit(context), [fixed_sizes] * len(validation_data))
        monitor = MultiFoldEarlyStopping(
            validation_data, context.size, _find_dominant_label(context.data), is_at_limit
        )
        model = learner.fit(replace(context, watch=monitor if monitor.sets else None))
        sizes = [monitor.select_sizes(index) for index in range(len(validation_data))]
        return _FittedModel(model, sizes, monitor.truncated_size)


def count_training_folds(task: EncodingTask) -> int:
    """Return the number of folds that `task` trains on, without the extra rows."""
    return len(set(task.training_folds) - {EXTRA_FOLD})


def build_fit_tasks(
    encoding_task: EncodingTask, sizes: Mapping[str, int | None], keeps_models: bool
) -> tuple[FitTask, ...]:
    """Return a task for each member of the stage that has an entry in `sizes`."""
    members = encoding_task.stage.members
    return tuple(
        FitTask(
            encoding_task=encoding_task,
            member_name=name,
            learner=members[name],
            size=size,
            keeps_model=keeps_models,
        )
        for name, size in sizes.items()
    )


def _renumber_classes(data: LabelledData, class_mask: np.ndarray) -> LabelledData:
    """Number the classes in `class_mask` from 0, and give rows of other classes weight 0."""
    codes = data.y.astype(np.int64)
    new_codes = np.cumsum(class_mask) - 1.0
    return replace(data, y=new_codes[codes], weight=np.where(class_mask[codes], data.weight, 0))


def _find_dominant_label(data: LabelledData) -> float | None:
    """Return the label that most rows have, such as a majority class or a zero amount, if any."""
    median = float(np.median(data.y))
    return median if np.mean(data.y == median) >= _MIN_DOMINANT_LABEL_FRACTION else None


def _has_constant_features(data: LabelledData) -> bool:
    """Return whether every feature is constant. A missing value counts as a distinct value."""
    return not any(np.ptp(np.nan_to_num(column, nan=-1e30)) > 0 for column in data.x.values.T)


def _predict_fold(model: FittedLearner, data: LabelledData, sizes: SelectedSizes) -> np.ndarray:
    if sizes.sizes_by_half[0] == sizes.sizes_by_half[1]:
        return model.predict(data.x, sizes.sizes_by_half[0])
    half_indices = split_groups_in_half(data.group)
    predictions = [
        model.predict(data.x.take_rows(half_indices == half), size)
        for half, size in enumerate(sizes.sizes_by_half)
    ]
    original_order = np.argsort(np.argsort(half_indices, kind="stable"))
    return np.concatenate(predictions)[original_order]
