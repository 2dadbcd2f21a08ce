"""The classes and functions that a saved model may name.

Saved models hold these names, the classes' fields and the functions' arguments. A change to any of
them needs an entry in `migrations.py`.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import polars as pl

CLASSES: dict[str, type] = {}
FUNCTIONS: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True)
class NativeModelFile:
    """A file in a learner library's own format."""

    content: bytes
    suffix: str


@dataclass(frozen=True)
class StoredCall:
    """The call of a registered function that built a value. `source` is equivalent Python code."""

    function_name: str
    arguments: tuple[Any, ...]
    source: str


class StoredExpression(pl.Expr):
    """A polars expression that keeps its `StoredCall` when it is copied or pickled."""

    def __getstate__(self) -> Any:
        return super().__getstate__(), get_stored_call(self)

    def __setstate__(self, state: Any) -> None:
        expression_state, self.stored_call = state
        super().__setstate__(expression_state)


class StoredSequence(tuple[Any, ...]):
    """A tuple that can hold a `StoredCall`."""


def storable[T: type](cls: T) -> T:
    """Register a frozen dataclass, so that it is saved as its name and its fields."""
    if CLASSES.setdefault(cls.__name__, cls).__module__ != cls.__module__:
        raise TypeError(f"Two storable classes have the name {cls.__name__}.")
    return cls


def storable_function[F: Callable[..., Any]](function: F) -> F:
    """Register a function, so that it is saved as its name.

    This is for a package with an entry point in `stacking.studies`, which `load` can import. A
    study file does not use it.

    Parameters
    ----------
    function
        The function, whose name must be unique among all installed studies.
    """
    if FUNCTIONS.setdefault(function.__name__, function).__module__ != function.__module__:
        raise TypeError(f"Two storable functions have the name {function.__name__}.")
    return function


def storable_result[F: Callable[..., Any]](source_template: str = "") -> Callable[[F], F]:
    """Register a function, so that its result is saved as the call that returned it.

    The result is an expression, a sequence (which becomes a tuple) or a new dataclass instance.
    Like `storable_function`, this is for an installed package.

    Parameters
    ----------
    source_template
        Formatted with the arguments, it is equivalent Python code for reports and generated study
        files. The default is the call itself.
    """

    def register_function(function: Any) -> Any:
        signature = inspect.signature(function)

        @wraps(function)
        def call_and_record(*positional: Any, **keywords: Any) -> Any:
            bound_arguments = signature.bind(*positional, **keywords)
            bound_arguments.apply_defaults()
            arguments = bound_arguments.args
            source = source_template.format(*arguments)
            if not source:
                source = f"{function.__name__}({', '.join(map(repr, arguments))})"
            call = StoredCall(function.__name__, arguments, source)
            return _attach_call(function(*arguments), call)

        return storable_function(call_and_record)

    return register_function


def get_stored_call(value: object) -> StoredCall | None:
    """Return the call that built `value`, if a `storable_result` function returned it."""
    return getattr(value, "__dict__", {}).get("stored_call")


def _attach_call(value: Any, call: StoredCall) -> Any:
    if isinstance(value, pl.Expr):
        expression = object.__new__(StoredExpression)
        expression.__setstate__((pl.Expr.__getstate__(value), call))
        return expression
    if isinstance(value, list | tuple):
        value = StoredSequence(value)
    vars(value)["stored_call"] = call
    return value
