"""Conversion between Python values and JSON with attached files.

A tuple is a JSON array. Every other value that JSON lacks is an object whose first key is its tag.
"""

import io
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import polars as pl

from stacking.serialization.registry import CLASSES, FUNCTIONS, NativeModelFile, get_stored_call

_JSON_SCALAR_TYPES = (type(None), bool, int, float, str)


class DecodingError(ValueError):
    """The JSON does not describe values of the registered classes and functions."""


@dataclass
class ValueEncoder:
    """Encodes values as JSON. `write_file(content, suffix)` stores a file and returns its name.

    A foreign object is one that only a pickle can store, such as a user's learner or expression.
    It is appended to `foreign_objects` and encoded as its index there.
    """

    write_file: Callable[[bytes, str], str]
    foreign_objects: list[Any] = field(default_factory=list)

    def encode(self, value: Any) -> Any:
        # Types are compared exactly, since a subclass such as a named tuple would lose its type.
        value_type = type(value)
        if value_type in _JSON_SCALAR_TYPES:
            return value
        if call := get_stored_call(value):
            return {"call": call.function_name, "arguments": self.encode(call.arguments)}
        if value_type is tuple:
            return [self.encode(item) for item in value]
        if value_type is list:
            return {"list": [self.encode(item) for item in value]}
        if value_type is dict:
            return {"dict": [self.encode(item) for item in value.items()]}
        if isinstance(value, np.generic) and type(value.item()) in (bool, int, float, str):
            return {"scalar": value.item(), "dtype": value.dtype.str}
        if value_type is NativeModelFile:
            return {"native": self.write_file(value.content, value.suffix), "suffix": value.suffix}
        if value_type is np.ndarray and not value.dtype.hasobject:
            buffer = io.BytesIO()
            np.save(buffer, value, allow_pickle=False)
            return {"array": self.write_file(buffer.getvalue(), "npy")}
        if value_type is pl.DataFrame:
            buffer = io.BytesIO()
            value.write_parquet(buffer)
            return {"table": self.write_file(buffer.getvalue(), "parquet")}
        if CLASSES.get(value_type.__name__) is value_type:
            state = {item.name: self.encode(getattr(value, item.name)) for item in fields(value)}
            return {"class": value_type.__name__, "fields": state}
        function_name = getattr(value, "__name__", "")
        if FUNCTIONS.get(function_name) is value:
            return {"function": function_name}
        self.foreign_objects.append(value)
        return {"foreign": len(self.foreign_objects) - 1}


@dataclass(frozen=True)
class ValueDecoder:
    """The inverse of `ValueEncoder`. It builds only registered classes, with all their fields."""

    read_file: Callable[[str], bytes]
    foreign_objects: list[Any] = field(default_factory=list)

    def decode(self, node: Any) -> Any:
        if isinstance(node, list | tuple):
            return tuple(map(self.decode, node))
        if not isinstance(node, dict):
            return node
        match node:
            case {"list": list(items)}:
                return list(self.decode(items))
            case {"dict": list(items)}:
                return dict(self.decode(items))
            case {"scalar": value, "dtype": str(dtype)}:
                return np.dtype(dtype).type(value)
            case {"native": str(file_name), "suffix": str(suffix)}:
                return NativeModelFile(self.read_file(file_name), suffix)
            case {"array": str(file_name)}:
                return np.load(io.BytesIO(self.read_file(file_name)), allow_pickle=False)
            case {"table": str(file_name)}:
                return pl.read_parquet(io.BytesIO(self.read_file(file_name)))
            case {"class": str(class_name), "fields": dict(state)}:
                return self._decode_instance(CLASSES[class_name], state)
            case {"call": str(function_name), "arguments": list(arguments)}:
                return FUNCTIONS[function_name](*self.decode(arguments))
            case {"function": str(function_name)}:
                return FUNCTIONS[function_name]
            case {"foreign": int(index)} if 0 <= index < len(self.foreign_objects):
                return self.foreign_objects[index]
        raise DecodingError(f"the entry with the keys {list(node)} is not a stored value")

    def _decode_instance(self, cls: type, state: dict[str, Any]) -> Any:
        check_field_names(cls.__name__, state, [item.name for item in fields(cls)])
        # `__init__` is skipped, because some constructors take other parameters than the fields.
        instance: Any = object.__new__(cls)
        vars(instance).update({name: self.decode(node) for name, node in state.items()})
        return instance


def check_field_names(owner: str, actual: Collection[str], expected: Collection[str]) -> None:
    """Raise a `DecodingError` that names each unknown and each missing field of `owner`."""
    problems = [f"has the unknown field {name!r}" for name in actual if name not in expected]
    problems += [f"lacks the field {name!r}" for name in expected if name not in actual]
    if problems:
        raise DecodingError(f"{owner} {' and '.join(problems)}")


def find_unregistered_names(node: Any) -> Iterator[str]:
    """Yield the classes and functions that the JSON `node` names and the registry lacks."""
    match node:
        case {"class": str(name), "fields": dict()} if name not in CLASSES:
            yield name
        case {"call": str(name)} | {"function": str(name)} if name not in FUNCTIONS:
            yield name
        case {"class": str(), "fields": dict(state)}:
            yield from find_unregistered_names(list(state.values()))
        case dict():
            yield from find_unregistered_names(list(node.values()))
        case list():
            for child in node:
                if isinstance(child, list | dict):
                    yield from find_unregistered_names(child)
