import tempfile

from stacking.core.user_state import get_state_directory, read_user_secret


def test_read_user_secret_persists_if_the_home_directory_is_unwritable(tmp_path, monkeypatch):
    (tmp_path / "home").touch()
    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert read_user_secret() == read_user_secret()
    assert get_state_directory().parent == tmp_path
    assert get_state_directory().stat().st_mode & 0o077 == 0


def test_read_user_secret_replaces_a_truncated_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    (get_state_directory() / "secret").touch()
    assert len(read_user_secret()) == 32
