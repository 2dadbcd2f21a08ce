import warnings
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from stacking import Linear, Seeds, Stack, Stage
from stacking.learners.convergence import record_convergence_warnings


def test_recorder_receives_only_the_warnings_of_its_thread():
    barrier = Barrier(2, timeout=10)

    def record_warning(message):
        with record_convergence_warnings() as messages:
            barrier.wait()
            warnings.warn(message, ConvergenceWarning, stacklevel=1)
            barrier.wait()
        return messages

    with ThreadPoolExecutor(2) as executor:
        assert list(executor.map(record_warning, ["a", "b"])) == [["a"], ["b"]]


def test_recorder_passes_on_other_warnings():
    with pytest.warns(UserWarning, match="other"), record_convergence_warnings() as messages:
        warnings.warn("other", stacklevel=1)
    assert messages == []


def test_recorder_restores_the_warning_filters():
    expected = (list(warnings.filters), warnings.showwarning)
    with record_convergence_warnings():
        pass
    assert (warnings.filters, warnings.showwarning) == expected


@pytest.mark.parametrize(
    ("target", "options", "expected_name"),
    [
        ("flag", {"learners": [Linear(), LogisticRegression(max_iter=1)]}, "s.logisticregression"),
        ("flag", {"learners": [Seeds(LogisticRegression(max_iter=1), 2)]}, "s.logisticregression"),
        ("flag", {"learners": [Linear(penalty=0, parameters={"max_iter": 1})]}, "s.linear"),
        ("kind", {"learners": [Linear(parameters={"max_iter": 1})]}, "s.linear"),
        ("flag", {"learners": [Linear(penalty=0)], "prepare": [FastICA(max_iter=1)]}, "s.features"),
    ],
)
def test_model_notes_name_the_member_that_did_not_converge(table, target, options, expected_name):
    stage = Stage("s", target, features=["a", "exposure"], **options)
    (note,) = Stack([stage], [target]).fit(table.head(200)).notes
    assert note.startswith(f"{expected_name!r} did not converge")


@pytest.mark.parametrize("target", ["flag", "kind", "value"])
def test_model_has_no_note_if_every_fit_converges(table, target):
    stage = Stage("s", target, [Linear(penalty=0), Linear(knots=5)], features=["a", "b", "colour"])
    assert Stack([stage], [target]).fit(table.head(200)).notes == []
