"""The automatic stack as scikit-learn estimators."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from stacking.audit.ids import is_named_like_id
from stacking.core.errors import StackingError
from stacking.explanations.importance import compute_mean_absolute_contributions
from stacking.recipes.automatic import auto
from stacking.recipes.sparse_inputs import (
    SPARSE_COLUMN,
    convert_sparse_matrix,
    select_dense_indices,
)
from stacking.recipes.splitters import check_split_count, convert_splitter
from stacking.scoring.metrics import get_metric
from stacking.scoring.positive_class import apply_positive_class
from stacking.scoring.predictions import get_class_codes, get_probabilities
from stacking.scoring.targets import CLASS_TASKS, Target, infer_task
from stacking.splitting.folds import MIN_FOLD_COUNT, Folds
from stacking.stacks.explanation import build_explainer
from stacking.stacks.model import log_warnings
from stacking.stacks.submission import get_raw_prediction
from stacking.tables.conversion import to_polars

_TARGET_COLUMN = "(target)"
_GROUP_COLUMN = "(group)"
_WEIGHT_COLUMN = "(weight)"
_FOLD_COLUMN = "(fold)"

_SHARED_PARAMETERS = """\
effort
    "quick", "light", "normal" or "thorough".
metric
    A metric's name, a `Metric` or a function. The default depends on the task.
learners
    Learners or their names, which replace those of `effort`.
folds
    The number of cross-validation folds, unless `cv` is set.
cv
    A number of folds, a scikit-learn splitter, or an iterable of training and test indices. Its
    3 to 20 test folds must partition the rows, or run forward in time.
random_state
    The seed, a `RandomState` or None.
n_jobs
    The number of cores. The default is all of them.
validation
    "auto" infers grouped folds, duplicates or time order from `X`, unless there is a splitter or
    `groups`. "random" assumes independent rows.
allow_unusable
    Whether to predict even if a column that the predictions depend on is empty or has only
    unseen categories.
text
    The names or indices of columns of free text, in addition to those that are recognised.
categorical
    The names or indices of columns to read as categories, such as numeric codes.
embeddings
    A sentence embedding model for the text columns, as in `recipes.auto`."""
_SHARED_ATTRIBUTES = """\
model_
    The fitted `Model`.
score_
    Its nested cross-validation score.
feature_importances_
    Each column's fraction of the mean absolute Shapley contributions, computed on access."""

type _ColumnSelection = str | int | Sequence[str | int] | None


def _complete_docstring[T: type](cls: T) -> T:
    """Insert the parameters and attributes of both estimators into the docstring of `cls`."""
    if cls.__doc__:
        cls.__doc__ = cls.__doc__.format(
            shared_parameters=_SHARED_PARAMETERS, shared_attributes=_SHARED_ATTRIBUTES
        )
    return cls


@dataclass(frozen=True, kw_only=True)
class _EncodedTarget:
    """The labels as the stack reads them, their task, and the code of the positive class."""

    values: np.ndarray
    task: str
    positive: int | None = None


# scikit-learn reads the parameters from the signature of the generated constructor.
@dataclass(kw_only=True, eq=False, repr=False)
class _AutomaticStack(BaseEstimator):
    """The parameters, input validation and training that both estimators share."""

    effort: str = "normal"
    metric: Any = None
    learners: Sequence[Any] = ()
    folds: int = 5
    cv: Any = None
    random_state: Any = 0
    n_jobs: int | None = None
    validation: str = "auto"
    allow_unusable: bool = False
    text: _ColumnSelection = ()
    categorical: _ColumnSelection = ()
    embeddings: str | Path | None = None

    # Groups that an outer splitter receives must stay together in the inner folds too.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, without the training rows and their outcomes."""
        state = dict(super().__getstate__())
        if "model_" in state:
            state["model_"] = replace(state["model_"], in_memory_result=None, pandas_index=None)
        return state

    def fit(self, X: Any, y: Any, groups: Any = None, *, sample_weight: Any = None) -> Self:
        """Train the stack with nested cross-validation.

        Parameters
        ----------
        X
            The features, as an array, a SciPy sparse matrix, or a pandas or polars table.
        y
            Each row's label.
        groups
            Each row's group. The rows of a group are in the same fold.
        sample_weight
            Each row's weight, for fitting and for the nested score.
        """
        features = self._validate_features(X, reset=True)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        target = self._encode_target(y)
        role_columns = {_TARGET_COLUMN: target.values}
        if groups is not None:
            role_columns[_GROUP_COLUMN] = groups = column_or_1d(groups)
        if sample_weight is not None:
            role_columns[_WEIGHT_COLUMN] = _validate_sample_weight(sample_weight)
        check_consistent_length(features, *role_columns.values())
        folds, fold_columns = self._build_folds(X, target.values, groups)
        table = features.with_columns(to_polars(pd.DataFrame(role_columns | fold_columns)))
        # The caller has selected the features, so only its name makes a numeric column an ID.
        kept_names = [
            column.name
            for column in features
            if column.dtype.is_numeric() and not is_named_like_id(column.name)
        ]
        stack = auto(
            table,
            _TARGET_COLUMN,
            folds=folds,
            task=target.task,
            positive=target.positive,
            metric=self.metric,
            weight=None if sample_weight is None else _WEIGHT_COLUMN,
            keep=kept_names,
            learners=self.learners,
            effort=self.effort,
            validation=self.validation,
            text=self._resolve_columns("text"),
            categorical=self._resolve_columns("categorical"),
            embeddings=self.embeddings,
        )
        self.model_ = stack.fit(table, seed=self._get_seed(), jobs=self.n_jobs)
        self.score_ = self.model_.score
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's fraction of the mean absolute contributions, in the order of `X`."""
        check_is_fitted(self)
        background = self.model_.background
        assert background is not None
        if (SPARSE_COLUMN,) in background.groups:
            raise AttributeError(
                "`feature_importances_` is not available, because the model reads its sparse "
                "matrix as one block. Fit it on a dense matrix."
            )
        means = compute_mean_absolute_contributions(build_explainer(self.model_, background))
        importances = np.array([means.get(name, 0.0) for name in self._get_column_names()])
        return importances / (importances.sum() or 1)

    def _encode_target(self, y: Any) -> _EncodedTarget:
        raise NotImplementedError

    def _get_column_names(self) -> list[str]:
        default_names = [f"x{index}" for index in range(self.n_features_in_)]
        return list(getattr(self, "feature_names_in_", default_names))

    def _resolve_columns(self, parameter: str) -> list[str]:
        """Return the names of the columns that the parameter `text` or `categorical` selects."""
        selection = getattr(self, parameter)
        if selection is None:
            return []
        names = self._get_column_names()
        resolved_names = []
        columns = [selection] if isinstance(selection, str | Integral) else selection
        for column in columns:
            is_index = isinstance(column, Integral) and not isinstance(column, bool)
            if is_index and -len(names) <= int(column) < len(names):
                resolved_names.append(names[int(column)])
            elif isinstance(column, str):
                resolved_names.append(column)
            else:
                raise StackingError(
                    f"`{parameter}` has {column!r}. Pass column names, or indices below "
                    f"{len(names)}."
                )
        return resolved_names

    def _build_folds(
        self, X: Any, y: np.ndarray, groups: np.ndarray | None
    ) -> tuple[Folds, dict[str, np.ndarray]]:
        """Return the fold settings, and any column that they read besides the groups."""
        group = None if groups is None else _GROUP_COLUMN
        if isinstance(self.cv, Integral):
            check_split_count(int(self.cv), str(self.cv))
        if self.cv is None or isinstance(self.cv, Integral):
            fold_count = self.folds if self.cv is None else int(self.cv)
            return Folds(max(MIN_FOLD_COUNT, min(fold_count, len(y))), group=group), {}
        row_folds = convert_splitter(self.cv, X, y, groups)
        if row_folds.is_time_ordered:
            # The first two blocks are not scored.
            folds = Folds(int(row_folds.fold.max()) - 1, group=group, time=_FOLD_COLUMN)
        else:
            folds = Folds(int(row_folds.fold.max()) + 1, group=group, column=_FOLD_COLUMN)
        return folds, {_FOLD_COLUMN: row_folds.fold}

    def _validate_features(self, X: Any, *, reset: bool) -> pl.DataFrame:
        """Convert `X` to a table. With `reset`, record its columns instead of checking them."""
        if reset:
            # After a fit on a sparse matrix, the columns that are also dense features.
            self._dense_indices: np.ndarray | None = None
        if isinstance(X, pd.DataFrame | pl.DataFrame) and self._dense_indices is None:
            table = to_polars(validate_data(self, X, reset=reset, skip_check_array=True))
        else:
            may_have_strings = any(
                selection is not None and np.size(selection)
                for selection in (self.text, self.categorical)
            )
            array = validate_data(
                self,
                X,
                reset=reset,
                accept_sparse="csr",
                dtype=object if may_have_strings and not sparse.issparse(X) else "numeric",
                ensure_all_finite=False,
                ensure_min_samples=MIN_FOLD_COUNT if reset else 1,
            )
            if reset and sparse.issparse(array):
                self._dense_indices = select_dense_indices(array)
            if self._dense_indices is not None:
                return convert_sparse_matrix(array, self._dense_indices)
            table = _convert_array(array)
        table.columns = self._get_column_names()
        return table

    def _get_seed(self) -> int:
        if isinstance(self.random_state, int):
            return self.random_state
        return check_random_state(self.random_state).randint(2**31 - 1)

    def _predict_steps(self, X: Any) -> pl.DataFrame:
        check_is_fitted(self)
        features = self._validate_features(X, reset=False)
        rows = self.model_.prepare_rows(features)
        log_warnings(self.model_.check_inputs(rows, self.allow_unusable))
        return self.model_.predict_steps(rows)

    def _predict_final_step(self, X: Any) -> pl.Series:
        step_predictions = self._predict_steps(X)
        return step_predictions[self.model_.stack.final_step_by_target[_TARGET_COLUMN]]


def _convert_array(array: Any) -> pl.DataFrame:
    if sparse.issparse(array):  # a model that was fitted on dense columns reads them all
        array = array.toarray()
    if array.dtype == object:
        return to_polars(pd.DataFrame(array).infer_objects())
    return pl.DataFrame(np.asarray(array, dtype=np.float64), orient="row").fill_nan(None)


def _validate_labels(y: Any, *, dtype: type | None) -> np.ndarray:
    return column_or_1d(check_array(y, ensure_2d=False, input_name="y", dtype=dtype), warn=True)


def _validate_sample_weight(sample_weight: Any) -> np.ndarray:
    weight = check_array(
        sample_weight, ensure_2d=False, input_name="sample_weight", dtype=np.float64
    )
    if weight.ndim != 1 or (weight < 0).any() or not weight.any():
        raise StackingError(
            "`sample_weight` needs one non-negative number per row, and at least one above zero."
        )
    return weight


@_complete_docstring
@dataclass(kw_only=True, eq=False, repr=False)
class StackClassifier(ClassifierMixin, _AutomaticStack):
    """A scikit-learn classifier that trains the stack that `stacking fit` builds.

    Parameters
    ----------
    {shared_parameters}
    positive
        The positive class of a binary target, for a metric such as "f1". The default is the
        affirmative one of yes and no, true and false, or 1 and 0, and otherwise the last class.

    Attributes
    ----------
    {shared_attributes}
    classes_
        The class labels, in sorted order.
    """

    positive: Any = None

    def _encode_target(self, y: Any) -> _EncodedTarget:
        y = _validate_labels(y, dtype=None)
        check_classification_targets(y)
        self.classes_, class_codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class, but a classifier needs at least two.")
        task = "binary" if len(self.classes_) == 2 else "multiclass"
        positive_code = self._find_positive_code(class_codes, task)
        return _EncodedTarget(values=class_codes, task=task, positive=positive_code)

    def _find_positive_code(self, class_codes: np.ndarray, task: str) -> int | None:
        """Return the index of the positive class in `classes_`, or None unless there are two."""
        labels = tuple(self.classes_.tolist())
        target = Target("y", task, tuple(map(str, labels)), labels)
        table = pl.DataFrame({"y": pl.Series(target.classes).gather(class_codes)})
        metric = get_metric(self.metric) if self.metric else None
        (target,) = apply_positive_class([target], table, self.positive, metric)
        return labels.index(target.labels[1]) if task == "binary" else None

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each of `classes_`, as an array of shape (rows, classes).

        Parameters
        ----------
        X
            The features, with the columns that `fit` received.
        """
        step_predictions = self._predict_steps(X)
        raw_prediction = get_raw_prediction(self.model_.stack, _TARGET_COLUMN, step_predictions)
        (target,) = self.model_.targets
        return get_probabilities(raw_prediction, target.classes)[:, np.argsort(target.labels)]

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's class, by the decision that `metric` asks for.

        Parameters
        ----------
        X
            The features, with the columns that `fit` received.
        """
        prediction = self._predict_final_step(X)
        (target,) = self.model_.targets
        class_codes = get_class_codes(prediction, target).astype(np.int64)
        return self.classes_[np.take(target.labels, class_codes)]


@_complete_docstring
class StackRegressor(RegressorMixin, _AutomaticStack):
    """A scikit-learn regressor that trains the stack that `stacking fit` builds.

    Parameters
    ----------
    {shared_parameters}

    Attributes
    ----------
    {shared_attributes}
    """

    def _encode_target(self, y: Any) -> _EncodedTarget:
        y = _validate_labels(y, dtype=np.float64)
        metric = get_metric(self.metric) if self.metric else None
        task = infer_task(pl.Series(_TARGET_COLUMN, y), metric)
        return _EncodedTarget(values=y, task="regression" if task in CLASS_TASKS else task)

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's value.

        Parameters
        ----------
        X
            The features, with the columns that `fit` received.
        """
        return self._predict_final_step(X).to_numpy(writable=True)
