"""The user's private state directory, whose files no run directory can supply."""

import os
import secrets
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

_SECRET_LENGTH = 32


def get_state_directory() -> Path:
    """Return the first writable of `$XDG_STATE_HOME/stacking` and a temporary directory.

    `XDG_STATE_HOME` defaults to `~/.local/state`.
    """
    # `Path.home` raises RuntimeError for an account without a home directory.
    with suppress(OSError, RuntimeError):
        state_home = Path(os.environ.get("XDG_STATE_HOME", ""))
        if not state_home.is_absolute():
            state_home = Path.home() / ".local" / "state"
        return _create_private_directory(state_home / "stacking")
    with suppress(OSError):
        return _create_private_directory(Path(tempfile.gettempdir(), f"stacking-{_get_user_id()}"))
    return Path(_create_process_directory().name)


def read_user_secret() -> bytes:
    """Return the user's random key for signatures. The first call creates it."""
    from filelock import FileLock

    path = get_state_directory() / "secret"
    with FileLock(path.with_suffix(".lock")):
        if not path.is_file() or path.stat().st_size != _SECRET_LENGTH:
            path.touch(mode=0o600)
            path.write_bytes(secrets.token_bytes(_SECRET_LENGTH))
        return path.read_bytes()


def _get_user_id() -> int:
    # Windows has no user IDs, and reports 0 as the owner of every file.
    return os.getuid() if os.name == "posix" else 0


def _create_private_directory(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if path.lstat().st_uid != _get_user_id() or not os.access(path, os.W_OK):
        raise PermissionError(f"{path} is read-only, or belongs to another user.")
    return path


@cache
def _create_process_directory() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="stacking-")
