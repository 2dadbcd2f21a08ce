"""Finished tasks on disk, keyed by a hash of everything that they depend on."""

import hmac
import pickle
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import cloudpickle

from stacking.core.hashing import compute_hash
from stacking.core.user_state import read_user_secret
from stacking.core.versions import get_library_versions
from stacking.serialization.codec import ValueEncoder
from stacking.serialization.user_modules import pickle_with_module_hashes
from stacking.steps.stage import Stage
from stacking.training.dataset import SharedData, TrainingDataset
from stacking.training.encoding_task import EncodingTask
from stacking.training.fit_task import FitTask

_SUFFIX = ".fit"
_SIGNATURE_LENGTH = 32


def compute_encoding_key(task: EncodingTask, shared: SharedData) -> str:
    """Return the cache key of `task`. It does not depend on the stage's members."""
    return compute_hash(
        _compute_code_hash(),
        shared.compute_content_hash(task.feature_names),
        _compute_settings_hash(task.stage.encoders),
        task.stage_data.content_hash,
        task.training_folds,
        [(stage_data.content_hash, fold) for stage_data, fold in task.validation_folds],
        task.objective,
        (list(task.stage.rising), list(task.stage.falling)),
        task.seed,
    )


def compute_fit_key(task: FitTask, encoding_key: str) -> str:
    """Return the cache key of `task`, given that of its `encoding_task`."""
    settings_hash = _compute_settings_hash(task.learner)
    return compute_hash(encoding_key, settings_hash, (task.size, task.size_limit, task.keeps_model))


def compute_schedule_key(dataset: TrainingDataset, limit_seconds: float) -> str:
    """Return the cache key of the schedule of training on `dataset` within a time limit."""
    stages = [step for step in dataset.fold_plan.graph.steps if isinstance(step, Stage)]
    return compute_hash(
        _compute_code_hash(),
        _compute_settings_hash(stages),
        [dataset.shared.compute_content_hash(names) for names in dataset.stage_features.values()],
        (
            dataset.seed,
            dataset.fold_plan.inner_fold_count,
            dataset.fold_plan.refit_count,
            limit_seconds,
        ),
        dataset.scorer.metric.name,
        dataset.scorer.weight,
        *dataset.scorer.truths,
    )


@dataclass
class FitCache:
    """A directory of pickled results. Each file is written atomically, and starts with an HMAC.

    The HMAC's secret is kept outside `directory`, so only this user's own files are unpickled.
    """

    directory: Path
    used_keys: set[str] = field(default_factory=set)
    _secret: bytes = field(default_factory=read_user_secret, init=False, repr=False)

    def read_result(self, key: str) -> Any:
        """Return the result stored under `key`, or None if it is absent, corrupt or foreign."""
        path = self._get_path(key)
        if not path.is_file():
            return None
        content = path.read_bytes()
        signature = content[:_SIGNATURE_LENGTH]
        payload = content[_SIGNATURE_LENGTH:]
        if not hmac.compare_digest(signature, self._compute_signature(key, payload)):
            return None
        return pickle.loads(payload)

    def write_result(self, key: str, result: object) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        payload = cloudpickle.dumps(result)
        with NamedTemporaryFile(dir=self.directory, suffix=_SUFFIX, delete=False) as file:
            file.write(self._compute_signature(key, payload))
            file.write(payload)
        Path(file.name).replace(self._get_path(key))

    def remove_unused(self) -> None:
        """Remove the results whose keys are not in `used_keys`."""
        for path in self.directory.glob(f"*{_SUFFIX}"):
            if path.stem not in self.used_keys:
                path.unlink()

    def _compute_signature(self, key: str, payload: bytes) -> bytes:
        signature = hmac.new(self._secret, key.encode(), "sha256")
        signature.update(payload)
        return signature.digest()

    def _get_path(self, key: str) -> Path:
        return self.directory / f"{key}{_SUFFIX}"


@cache
def _compute_code_hash() -> str:
    """Return a hash that changes with any edit of this package or upgrade of its libraries."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return compute_hash(get_library_versions(), *(path.read_bytes() for path in paths))


def _compute_settings_hash(settings: object) -> str:
    # Equal objects can have different pickles, so only foreign objects are pickled.
    encoder = ValueEncoder(compute_hash)
    node = encoder.encode(settings)
    pickled_objects, module_hashes = pickle_with_module_hashes(encoder.foreign_objects)
    return compute_hash(node, pickled_objects, module_hashes)
