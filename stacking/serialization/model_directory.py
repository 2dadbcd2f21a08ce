"""The model directory: a JSON manifest, and the files that it names."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from stacking.core.errors import StackingError, format_values
from stacking.core.versions import get_library_versions, get_python_version
from stacking.serialization.codec import (
    DecodingError,
    ValueDecoder,
    ValueEncoder,
    check_field_names,
    find_unregistered_names,
)
from stacking.serialization.migrations import FORMAT_VERSION, get_migrations
from stacking.serialization.unpickling import ModelUnpickler, VersionMismatchError
from stacking.serialization.user_modules import compute_module_hashes, pickle_with_module_hashes

MANIFEST_NAME = "manifest.json"
_STACK_KIND = "stack"
_BLEND_KIND = "blend"
# A file's name is its checksum, so corruption is detected and a new file replaces no other.
_FILE_NAME_PATTERN = re.compile(r"[0-9a-f]{24}\.[a-z]+")


@dataclass(frozen=True)
class EncodedModel:
    """A manifest, and the contents of the files that it names."""

    manifest: dict[str, Any]
    files: dict[str, bytes]


@dataclass(frozen=True)
class DecodedModel:
    """The fields of a model. Only a blend has `members`."""

    fields: dict[str, Any]
    members: Sequence[DecodedModel] = ()


def write_model(directory: Path, model_fields: Mapping[str, Any]) -> None:
    """Write the fields of a stack's model to `directory`, replacing any model that it holds."""
    write_encoded_model(directory, encode_model(model_fields))


def encode_model(model_fields: Mapping[str, Any]) -> EncodedModel:
    """Encode the fields of a stack's model."""
    files: dict[str, bytes] = {}

    def add_file(content: bytes, suffix: str) -> str:
        file_name = f"{_compute_checksum(content)}.{suffix}"
        files[file_name] = content
        return file_name

    encoder = ValueEncoder(add_file)
    manifest: dict[str, Any] = {
        "format": FORMAT_VERSION,
        "kind": _STACK_KIND,
        "versions": {"python": get_python_version(), **get_library_versions()},
        "model": {name: encoder.encode(value) for name, value in model_fields.items()},
    }
    if encoder.foreign_objects:
        type_names = dict.fromkeys(type(value).__name__ for value in encoder.foreign_objects)
        pickled_objects, module_hashes = pickle_with_module_hashes(encoder.foreign_objects)
        manifest["pickle"] = add_file(pickled_objects, "pkl")
        manifest["modules"] = module_hashes
        manifest["holds"] = ", ".join(type_names)
    return EncodedModel(manifest, files)


def encode_blend(blend_fields: Mapping[str, Any], members: Sequence[EncodedModel]) -> EncodedModel:
    """Encode a blend. Each member keeps its own manifest and format, and all share a directory."""
    blend = encode_model(blend_fields)
    manifest = blend.manifest | {
        "kind": _BLEND_KIND,
        "members": [member.manifest for member in members],
    }
    files = dict(blend.files)
    for member in members:
        files |= member.files
    return EncodedModel(manifest, files)


def write_encoded_model(directory: Path, model: EncodedModel) -> None:
    """Write `model` to `directory`, replacing any model that it holds."""
    _check_outside_finished_run(directory)
    # The manifest is written last, so the directory holds a complete model at every moment.
    _replace_files(directory, model.files | {MANIFEST_NAME: json.dumps(model.manifest).encode()})


def read_encoded_model(directory: Path) -> EncodedModel:
    """Read a model's manifest and files, and verify their checksums without decoding them."""
    manifest = _read_manifest(directory)
    file_names = _list_file_names(json.dumps(manifest))
    return EncodedModel(
        manifest, {name: _read_checked_file(directory, name) for name in file_names}
    )


def read_model(
    directory: Path, *, stack_fields: Collection[str], blend_fields: Collection[str], trust: bool
) -> DecodedModel:
    """Decode the model in `directory`, whose fields must be exactly those of its kind."""

    def decode_recursively(manifest: dict[str, Any]) -> DecodedModel:
        model_fields = _decode_model(directory, manifest, trust)
        if manifest.get("kind") != _BLEND_KIND:
            check_field_names("the model", model_fields, stack_fields)
            return DecodedModel(model_fields)
        check_field_names("the blend", model_fields, blend_fields)
        members = [decode_recursively(member) for member in manifest["members"]]
        if not members or len(members) != len(model_fields["member_names"]):
            raise DecodingError("the blend lacks a model for each member")
        return DecodedModel(model_fields, members)

    try:
        return decode_recursively(_read_manifest(directory))
    except StackingError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise StackingError(
            f"The model in {directory} is damaged: {error}. Copy it again, or fit it again."
        ) from error


def _compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def _check_outside_finished_run(directory: Path) -> None:
    """Raise if `directory` is a run directory, or the model directory of one."""
    run_directory = directory.resolve()
    if run_directory.name == "model":
        run_directory = run_directory.parent
    run_files = ("scores.json", "oof.parquet", f"model/{MANIFEST_NAME}")
    if all((run_directory / name).exists() for name in run_files):
        raise StackingError(
            f"{directory} belongs to a finished run, which has its own model. "
            "Save the model to another directory."
        )


def _replace_files(directory: Path, files: Mapping[str, bytes]) -> None:
    previous_paths = _find_model_files(directory)
    directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=directory, prefix=".") as staging_directory:
        for file_name, content in files.items():
            staged_path = Path(staging_directory, file_name)
            staged_path.write_bytes(content)
            staged_path.replace(directory / file_name)
    for path in previous_paths:
        if path.name not in files:
            path.unlink(missing_ok=True)


def _find_model_files(directory: Path) -> list[Path]:
    """Return the files that an earlier model's manifest names. Raise for any other manifest."""
    path = directory / MANIFEST_NAME
    if not path.exists():
        return []
    text = path.read_text("utf-8", errors="replace")
    if not _is_model_manifest(text):
        raise StackingError(
            f"{path} is not the manifest of a model, so it is not replaced. "
            "Save the model to another directory."
        )
    return [directory / file_name for file_name in _list_file_names(text)]


def _list_file_names(manifest_text: str) -> list[str]:
    pattern = rf'"(?:native|array|table|pickle)": "({_FILE_NAME_PATTERN.pattern})"'
    return list(dict.fromkeys(re.findall(pattern, manifest_text)))


def _is_model_manifest(text: str) -> bool:
    """Return whether `text` is a model's manifest, or what remains of one after truncation."""
    try:
        manifest = json.loads(text)
    except ValueError:
        opening = '{"format": '
        return text.startswith(opening) or opening.startswith(text)
    return isinstance(manifest, dict) and manifest.keys() >= {"format", "versions"}


def _read_manifest(directory: Path) -> dict[str, Any]:
    path = directory / MANIFEST_NAME
    if not path.is_file() or path.is_symlink():
        raise StackingError(
            f"{directory} holds no model: it has no {MANIFEST_NAME}. Give the directory of a saved "
            "model or of a run. If it is a blend of runs, run `stacking blend` again."
        )
    try:
        manifest = json.loads(path.read_bytes())
        format_version = manifest["format"]
    except ValueError, KeyError, TypeError:
        format_version = None
    if not isinstance(format_version, int) or format_version < 1:
        raise StackingError(
            f"{path} is damaged, or is not the manifest of a model. Copy the model again, or fit "
            "it again."
        )
    is_known_kind = manifest.get("kind", _STACK_KIND) in (_STACK_KIND, _BLEND_KIND)
    if format_version > FORMAT_VERSION or not is_known_kind:
        raise StackingError(
            f"{directory} has format {format_version} and kind {manifest.get('kind')!r}. This "
            f"version reads {_STACK_KIND!r} and {_BLEND_KIND!r} up to format {FORMAT_VERSION}. "
            "Upgrade oof-stacking."
        )
    return manifest


def _read_checked_file(directory: Path, file_name: str) -> bytes:
    path = directory / file_name
    if not _FILE_NAME_PATTERN.fullmatch(file_name) or path.is_symlink() or not path.is_file():
        raise StackingError(
            f"The model in {directory} names {file_name!r}, which is not a file in it. "
            "Copy the model again, or fit it again."
        )
    content = path.read_bytes()
    if _compute_checksum(content) != path.stem:
        raise StackingError(f"{path} is damaged. Copy the model again, or fit it again.")
    return content


def _decode_model(directory: Path, manifest: dict[str, Any], trust: bool) -> dict[str, Any]:
    migrations = get_migrations(manifest["format"])
    unpickled: Any = _load_pickle(directory, manifest, trust) if "pickle" in manifest else []
    if manifest["format"] == 1 and "pickle" in manifest:  # the pickle holds the whole model
        for migration in migrations:
            unpickled = migration.migrate_fields("Model", unpickled)
        return unpickled
    class_name = "BlendModel" if manifest.get("kind") == _BLEND_KIND else "Model"
    node = {"class": class_name, "fields": manifest["model"]}
    for migration in migrations:
        node = migration.migrate_json(node)
    _register_studies(directory, list(node["fields"].values()))
    decoder = ValueDecoder(partial(_read_checked_file, directory), unpickled)
    return {name: decoder.decode(child) for name, child in node["fields"].items()}


def _load_pickle(directory: Path, manifest: dict[str, Any], trust: bool) -> Any:
    if not trust:
        raise StackingError(
            f"The model in {directory} holds its author's own code ({manifest.get('holds')}), "
            "which runs when it is opened. If you trust the author, pass --trust, or trust=True "
            "in Python."
        )
    content = _read_checked_file(directory, manifest["pickle"])
    unpickler = ModelUnpickler(content, manifest["versions"], get_migrations(manifest["format"]))
    try:
        unpickled = unpickler.load()
    except VersionMismatchError as error:
        raise StackingError(
            f"The model in {directory} holds pickled objects, which depend on the versions that "
            f"saved them. Install {error}, or fit the model again."
        ) from error
    except ImportError as error:
        raise StackingError(
            f"The model in {directory} needs the module {error.name!r}. Install it, or put its "
            "directory on PYTHONPATH."
        ) from error
    _check_modules_unchanged(directory, manifest.get("modules", {}))
    return unpickled


def _check_modules_unchanged(directory: Path, saved_hashes: Mapping[str, str]) -> None:
    current_hashes = compute_module_hashes(saved_hashes)
    changed_names = [
        name for name, value in saved_hashes.items() if current_hashes.get(name, value) != value
    ]
    if changed_names:
        raise StackingError(
            f"The model in {directory} was fitted with other code in the module "
            f"{format_values(changed_names)}, so its predictions could be wrong. Restore that "
            "version of the module, or fit the model again."
        )


def _register_studies(directory: Path, node: Any) -> None:
    """Import installed studies until every name in `node` is registered.

    The manifest does not choose the modules, so it cannot cause other code to run.
    """
    studies = iter(entry_points(group="stacking.studies"))
    while names := list(dict.fromkeys(find_unregistered_names(node))):
        study = next(studies, None)
        if study is None:
            raise StackingError(
                f"The model in {directory} needs {format_values(names)}, which is not installed. "
                "Install the package of the study that fitted it, or upgrade oof-stacking."
            )
        study.load()
