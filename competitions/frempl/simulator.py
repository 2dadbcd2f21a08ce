"""Synthetic policies in freMPL's format, with duplicate rows and negative amounts."""

from pathlib import Path

import numpy as np
import polars as pl

from competitions.sampling import RandomSampler


def write_simulated_files(data_directory: Path, row_count: int = 1500) -> None:
    """Write train.csv and test.csv, sampled with replacement from `row_count` policies."""
    sampler = RandomSampler(row_count)
    age = sampler.draw_integers(18, 85)
    bonus_malus = 50 + sampler.draw_integers(0, 60)
    exposure = (1.2 * sampler.draw_uniform()).clip(0.01, 1)
    has_claim = sampler.draw_uniform() < 0.15 * exposure * np.exp(0.03 * (bonus_malus - 70))
    has_refund = ~has_claim & (sampler.draw_uniform() < 0.02)
    claim_amount = np.where(has_claim, sampler.rng.gamma(1.2, 1000 + 30_000 / age), 0)
    refund_amount = np.where(has_refund, 300 * sampler.draw_uniform(), 0)
    day = np.timedelta64(1, "D")
    start_day = ((1 - exposure) * 365 * sampler.draw_uniform()).astype(int)
    start_date = np.datetime64("2004-01-01") + day * start_day
    end_date = start_date + day * (exposure * 365).astype(int)
    table = pl.DataFrame(
        {
            "Exposure": exposure.round(3),
            "LicAge": (age - 18) * 12 + sampler.draw_integers(0, 11),
            "RecordBeg": start_date,
            "RecordEnd": sampler.mask_values(end_date, 0.45),
            "VehAge": sampler.draw_categories(["0", "1", "2", "3", "4", "5", "6-7", "8-9", "10+"]),
            "Gender": sampler.draw_categories(["Female", "Male"]),
            "MariStat": sampler.draw_categories(["Alone", "Other"]),
            "SocioCateg": sampler.draw_categories(["CSP1", "CSP46", "CSP50", "CSP55", "CSP60"]),
            "VehUsage": sampler.draw_categories(
                ["Private", "Private+trip to office", "Professional"]
            ),
            "DrivAge": age,
            "HasKmLimit": sampler.draw_bernoulli(-2),
            "BonusMalus": bonus_malus,
            "VehBody": sampler.draw_categories(["sedan", "van", "coupe"]),
            "VehPrice": sampler.draw_categories(list("ABCDEFGHIJKL")),
            "VehEngine": sampler.draw_categories(["injection", "carburation"]),
            "VehEnergy": sampler.draw_categories(["diesel", "regular"]),
            "VehMaxSpeed": sampler.draw_categories(["150-160 km/h", "160-170 km/h", "220+ km/h"]),
            "VehClass": sampler.draw_categories(["0", "A", "B", "M1"]),
            "ClaimAmount": (claim_amount - refund_amount).round(2),
            "RiskVar": sampler.draw_integers(1, 20),
            "Garage": sampler.draw_categories(["None", "Private garage", "Collective garage"]),
            "ClaimInd": has_claim.astype(int),
        }
    )
    resampled = table.sample(3 * row_count, with_replacement=True, seed=0)
    resampled.head(-row_count // 2).write_csv(data_directory / "train.csv")
    resampled.tail(row_count // 2).write_csv(data_directory / "test.csv")
