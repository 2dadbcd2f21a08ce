"""How sample weights reach a scikit-learn estimator that may be nested in others."""

from inspect import Parameter, signature
from typing import Any


def requests_routed_weights(estimator: Any) -> bool:
    """Return whether a nested estimator has called `set_fit_request(sample_weight=True)`."""
    from sklearn import config_context
    from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object

    with config_context(enable_metadata_routing=True):
        try:
            routing = get_routing_for_object(estimator)
        except NotImplementedError:  # AdaBoost, for example, does not support routing
            return False
        if not isinstance(routing, MetadataRouter):
            return False
        return bool(routing.consumes("fit", ["sample_weight"]))


def find_weight_parameter(estimator: Any) -> str | None:
    """Return the argument of `fit` that passes weights on without metadata routing, or None."""
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    if isinstance(estimator, Pipeline):
        step_name, final_estimator = estimator.steps[-1]
        name = find_weight_parameter(final_estimator)
        return name and f"{step_name}__{name}"
    if has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"
    fit_parameters = signature(estimator.fit).parameters.values()
    if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in fit_parameters):
        return None
    if hasattr(estimator, "estimators"):  # voting and stacking forward only this one name
        members = [member for _, member in estimator.estimators if member != "drop"]
        names = set(map(find_weight_parameter, members))
        return "sample_weight" if names == {"sample_weight"} else None
    for attribute in ("estimator", "regressor"):
        if hasattr(estimator, attribute):
            inner_estimator = getattr(estimator, attribute)
            # The default of TransformedTargetRegressor, None, is a linear regression.
            if inner_estimator is None:
                return "sample_weight"
            return find_weight_parameter(inner_estimator)
    return None
