"""Terminal output and error formatting."""

import errno

from stacking.cli import terminal
from stacking.cli.terminal import Terminal, format_error


def test_print_lines_escapes_control_codes_and_ignores_markup(capsys):
    Terminal().print_lines("[red]a\x1b[2J")
    assert capsys.readouterr().out == "[red]a\\x1b[2J\n"


def test_show_progress_prints_a_line_if_redirected(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "_PROGRESS_INTERVAL_SECONDS", -1)
    with Terminal().show_progress() as update_progress:
        update_progress("claim", 1, 4)
    assert "Fitting claim: 25% done" in capsys.readouterr().out


def test_format_error_names_the_file_of_an_os_error():
    error = OSError(errno.ENOSPC, "No space left on device", "oof.parquet")
    assert format_error(error).startswith("No space left on device (oof.parquet).")
