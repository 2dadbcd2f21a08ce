"""Run directories with a full disk, a concurrent run, or files of the user."""

import errno
import json
import shutil
from pathlib import Path

import pytest

from stacking.core.hashing import compute_file_hash
from stacking.runs.directory import open_run_directory
from synthetic_data import write_train_and_test

FIT_WITHOUT_TEST = "fit train.csv --target flag --effort quick --folds 3 --out run"
FIT = f"{FIT_WITHOUT_TEST} --test test.csv"


@pytest.fixture(autouse=True)
def input_files(cli):
    write_train_and_test()


def read_published_files(directory="run"):
    return {
        path.relative_to(directory): path.read_bytes()
        for path in Path(directory).rglob("*")
        if path.is_file() and ".stacking" not in path.parts
    }


@pytest.mark.parametrize("method_name", ["write_bytes", "write_text"])
def test_full_disk_preserves_the_earlier_run_and_the_cache(cli, monkeypatch, method_name):
    cli(FIT).read_scores()
    expected_files = read_published_files()
    write_file = getattr(Path, method_name)

    def fail_in_staging_directory(path, *arguments, **keywords):
        if "draft" in path.parts:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_file(path, *arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(Path, method_name, fail_in_staging_directory)
        result = cli(f"{FIT} --seed 1")
    assert result.status == 1
    assert "No space left" in result.err
    assert read_published_files() == expected_files
    assert cli(f"{FIT} --seed 1").read_scores()["fits"]["fitted"] == 0


def test_run_does_not_overwrite_a_file_of_the_user(cli):
    Path("run").mkdir()
    Path("run/submission.csv").write_text("user text")
    assert cli(FIT).is_rejected("submission.csv")
    assert Path("run/submission.csv").read_text() == "user text"


def test_run_preserves_unrelated_files(cli):
    Path("run").mkdir()
    Path("run/notes.txt").write_text("user text")
    for _ in range(2):
        cli(FIT).read_scores()
    assert Path("run/notes.txt").read_text() == "user text"


def test_run_does_not_overwrite_an_edited_study(cli):
    cli(FIT).read_scores()
    Path("run/study.py").write_text(Path("run/study.py").read_text() + "# edited\n")
    assert cli(FIT).is_rejected("study.py", "edited")


@pytest.mark.parametrize("appended_text", ["", "# edited\n"])
def test_study_run_preserves_its_source_in_the_output_directory(cli, appended_text):
    cli(FIT).read_scores()
    source = Path("run/study.py").read_text() + appended_text
    Path("run/study.py").write_text(source)
    cli("run run/study.py --out run").read_scores()
    assert Path("run/study.py").read_text() == source


def test_run_deletes_stale_files_of_the_earlier_run(cli):
    cli(FIT).read_scores()
    cli(FIT_WITHOUT_TEST).read_scores()
    assert not Path("run/submission.csv").exists()


def test_open_run_directory_blocks_a_concurrent_run(cli):
    with open_run_directory(Path("run"), []):
        assert cli(FIT).is_rejected("Another run")


@pytest.mark.parametrize(
    "command", [f"{FIT} --seed 1", FIT.replace("flag", "a"), f"{FIT} --drop b", FIT_WITHOUT_TEST]
)
def test_different_run_moves_the_earlier_run_to_a_backup(cli, command):
    cli(FIT).read_scores()
    expected_files = read_published_files()
    assert "moved to run.previous-1" in cli(command).out
    assert read_published_files("run.previous-1") == expected_files
    assert "moved to run.previous-2" in cli(FIT).out
    assert read_published_files("run.previous-1") == expected_files


def test_repeated_run_makes_no_backup_even_without_a_cache(cli):
    cli(FIT).read_scores()
    shutil.rmtree("run/.stacking/cache")
    cli(f"{FIT} --jobs 1").read_scores()
    assert not list(Path().glob("*previous*"))


def test_backup_of_the_working_directory_leaves_the_input_files(cli):
    cli(f"{FIT} --out .").read_scores(".")
    expected_submission = Path("submission.csv").read_bytes()
    cli(f"{FIT} --out . --seed 1").read_scores(".")
    assert Path("previous-1/submission.csv").read_bytes() == expected_submission
    assert Path("train.csv").exists()
    assert not Path("previous-1/train.csv").exists()


@pytest.mark.parametrize("pattern", ["model/*.txt", "model/manifest.json"])
def test_refit_repairs_a_truncated_model_file(cli, pattern):
    cli(FIT).read_scores()
    path = next(Path("run").glob(pattern))
    path.write_bytes(path.read_bytes()[:50])
    assert cli("predict run test.csv --out p.csv").is_rejected("fit it again")
    cli(FIT).read_scores()
    assert cli("predict run test.csv --out p.csv").status == 0


@pytest.mark.parametrize("content", ["", "[]", '{"scores.json": 1}', None])
def test_run_with_a_corrupt_manifest_is_moved_to_a_backup(cli, content):
    cli(FIT).read_scores()
    expected_files = read_published_files()
    if content is None:
        shutil.rmtree("run/.stacking")
    else:
        Path("run/.stacking/written.json").write_text(content)
    cli(f"{FIT} --seed 1").read_scores()
    assert read_published_files("run.previous-1") == expected_files


def test_run_ignores_manifest_entries_outside_the_directory(cli):
    Path("run/.stacking").mkdir(parents=True)
    names = ["../train.csv", "model/../../train.csv", str(Path("train.csv").resolve())]
    manifest = {name: [compute_file_hash(Path("train.csv"))] for name in names}
    Path("run/.stacking/written.json").write_text(json.dumps(manifest))
    cli(FIT).read_scores()
    assert Path("train.csv").exists()


@pytest.mark.parametrize("name", [".stacking/written.part", ".stacking/cache", "members"])
def test_run_does_not_write_through_a_symbolic_link(cli, name):
    Path("run/.stacking").mkdir(parents=True)
    Path("run", name).symlink_to(Path("train.csv").resolve())
    assert cli(FIT).is_rejected("symbolic link", name)
