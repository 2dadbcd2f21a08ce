"""Checks of the solver parameters in `Linear.parameters`."""

from typing import Any

from stacking.core.errors import StackingError
from stacking.learners.linear.glum_solver import get_glum_family_parameters
from stacking.learners.validation import check_parameter_name
from stacking.scoring.objectives import Objective

# The other parameters would be overwritten, or describe columns, which `Linear` encodes itself.
_SUPPORTED_NAMES = (
    "check_input",
    "class_weight",
    "copy_X",
    "family",
    "gradient_tol",
    "hessian_approx",
    "link",
    "max_inner_iter",
    "max_iter",
    "random_state",
    "scale_predictors",
    "selection",
    "solver",
    "step_size_tol",
    "tol",
    "verbose",
    "warm_start",
)
_REMEDIES = {
    **dict.fromkeys(
        ("C", "alpha", "alphas", "alpha_search", "n_alphas", "min_alpha", "min_alpha_ratio"),
        "Remove it, and use Linear(penalty=...).",
    ),
    **dict.fromkeys(
        ("lower_bounds", "upper_bounds", "monotonic_constraints"),
        "Remove it, and name the columns in the stage's `rising` and `falling`.",
    ),
    "formula": "Remove it, and list the inputs in Stage(features=...).",
    "l1_ratio": "Remove it, and use Linear(l1_ratio=...).",
}


def check_solver_parameters(parameters: dict[str, Any], objective: Objective) -> None:
    """Reject the `parameters` that are unknown, or cannot take effect under `objective`."""
    from glum import GeneralizedLinearRegressor
    from sklearn.linear_model import LogisticRegression

    is_multiclass = objective.kind == "multiclass"
    solver = LogisticRegression() if is_multiclass else GeneralizedLinearRegressor()
    defaults = solver.get_params()
    for name, value in parameters.items():
        check_parameter_name(f"The solver of Linear, {type(solver).__name__},", name, defaults)
        is_default = repr(value) == repr(defaults[name]) and name not in _REMEDIES
        if name not in _SUPPORTED_NAMES and not is_default:
            raise StackingError(
                f"Linear(parameters={{{name!r}: {value!r}}}) is not supported. "
                + _REMEDIES.get(name, "Remove it.")
            )
    if "family" in parameters or "link" in parameters:
        _check_link(parameters, objective)


def _check_link(parameters: dict[str, Any], objective: Objective) -> None:
    from glum import GeneralizedLinearRegressor

    description = f"Linear(parameters={parameters!r})"
    regressor = GeneralizedLinearRegressor(**get_glum_family_parameters(objective) | parameters)
    try:
        link_name = type(regressor.link_instance).__name__.removesuffix("Link").lower()
        tweedie = regressor.family_instance.to_tweedie(safe=False)
    except ValueError as error:
        raise StackingError(f"{description} is invalid: {error}") from error
    if link_name != objective.link_name:
        raise StackingError(
            f"{description} has the {link_name} link, but the stage's objective="
            f"{objective.kind!r} has the {objective.link_name} link. Remove `family` and `link`, "
            "and set the stage's `objective`, such as 'poisson', 'gamma' or 'tweedie:1.5'."
        )
    if objective.has_identity_link and (tweedie is None or tweedie.power != 0):
        raise StackingError(
            f"{description} is not supported: the identity link needs the normal family. "
            "Remove `family`."
        )
