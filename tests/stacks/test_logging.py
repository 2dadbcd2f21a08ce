import logging

from stacking import Folds, Linear, Stack, Stage
from synthetic_data import OUTCOMES, make_table


def test_fit_logs_notes_score_and_progress_and_prints_nothing(caplog, capfd):
    stack = Stack([Stage("mean", "flag", [Linear()])], OUTCOMES, Folds(3), notes=["A note."])
    with caplog.at_level(logging.DEBUG, logger="stacking"):
        model = stack.fit(make_table(60), jobs=1)
    messages = [(record.levelname, record.getMessage()) for record in caplog.records]
    assert {("INFO", "A note."), ("INFO", str(model.score))} <= set(messages)
    assert any(level == "DEBUG" and text.startswith("Fitting mean") for level, text in messages)
    assert capfd.readouterr() == ("", "")
