import numpy as np
import polars as pl
from scipy.special import logit

from stacking import Calibrate, Formula, Linear, Stack, Stage

PROBABILITY = Stage("p", "y", [Linear(penalty=0)])


def test_calibrate_corrects_biased_probabilities(rare_event_table):
    steps = [PROBABILITY, Formula("biased", pl.col("p").sqrt()), Calibrate("corrected", "biased")]
    oof = Stack(steps, ["y"]).fit(rare_event_table).oof
    assert np.abs(logit(oof["corrected"].to_numpy()) - logit(oof["p"].to_numpy())).mean() < 0.2


def test_calibrate_keeps_calibrated_probabilities(rare_event_table):
    oof = Stack([PROBABILITY, Calibrate("calibrated", "p")], ["y"]).fit(rare_event_table).oof
    assert oof["calibrated"].equals(oof["p"])
