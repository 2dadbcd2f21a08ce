"""The installed versions of the libraries that fitted models depend on."""

import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version

# The distributions that provide each top-level module.
DISTRIBUTIONS = {
    "stacking": ("oof-stacking",),
    "catboost": ("catboost",),
    "glum": ("glum",),
    "jax": ("jax",),
    "lightgbm": ("lightgbm",),
    "numpy": ("numpy",),
    "optax": ("optax",),
    "polars": ("polars",),
    "sklearn": ("scikit-learn",),
    "xgboost": ("xgboost", "xgboost-cpu"),
}


def get_library_versions() -> dict[str, str]:
    """Return the version of each installed distribution in `DISTRIBUTIONS`."""
    versions = {}
    for names in DISTRIBUTIONS.values():
        for name in names:
            with suppress(PackageNotFoundError):
                versions[name] = version(name)
    return versions


def get_python_version() -> str:
    """Return Python's major and minor version, such as "3.14"."""
    return f"{sys.version_info.major}.{sys.version_info.minor}"
