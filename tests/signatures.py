"""The signatures of the documented interface, in a form that can be stored and compared."""

import inspect
from importlib import import_module

import stacking

METHODS = {
    "History": "previous first change changes before_change sum mean min max repeats",
    "Model": "predict explain holdout save",
    "Stack": "fit",
    "StackClassifier": "fit predict predict_proba",
    "StackRegressor": "fit predict",
}
COLUMN_FEATURES = "missing_count characters ordered band_midpoint censored logit interest"
# Only `Stack.fit` and `load` build these, so their constructors are not part of the interface.
RESULT_CLASSES = ("Model", "StackingError")


def describe_parameter(parameter):
    prefixes = {
        parameter.KEYWORD_ONLY: "keyword ",
        parameter.VAR_POSITIONAL: "*",
        parameter.VAR_KEYWORD: "**",
    }
    prefix = prefixes.get(parameter.kind, "")
    if prefix.startswith("*"):
        return prefix
    if parameter.default is parameter.empty:
        return f"{prefix}{parameter.name}"
    return f"{prefix}{parameter.name}={parameter.default!r}"


def describe_exported_signatures():
    """Return the parameters of each exported callable, by its dotted name."""
    exported = {name: getattr(stacking, name) for name in stacking.__all__}
    for class_name, method_names in METHODS.items():
        for name in method_names.split():
            exported[f"{class_name}.{name}"] = getattr(exported[class_name], name)
    for module_name in ("recipes", "plots"):
        module = exported.pop(module_name)
        exported |= {f"{module_name}.{name}": getattr(module, name) for name in module.__all__}
    columns = import_module("stacking.features.columns")
    exported |= {f"columns.{name}": getattr(columns, name) for name in COLUMN_FEATURES.split()}
    return {
        name: [describe_parameter(item) for item in inspect.signature(value).parameters.values()]
        for name, value in sorted(exported.items())
        if name not in RESULT_CLASSES
    }
