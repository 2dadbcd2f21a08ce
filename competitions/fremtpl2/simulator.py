"""Synthetic policies and claims, in the format of CASdatasets."""

from pathlib import Path

import numpy as np
import polars as pl

from competitions.fremtpl2.policies import AMOUNT, COUNT, EXPOSURE
from competitions.sampling import RandomSampler


def write_simulated_files(data_directory: Path, row_count: int = 8000) -> None:
    """Write one file of policies, and one with the amount of each claim."""
    sampler = RandomSampler(row_count)
    age = sampler.draw_integers(18, 85)
    bonus_malus = 50 + sampler.draw_integers(0, 60) * sampler.draw_bernoulli(0)
    density = sampler.draw_integers(1, 9000)
    exposure = (0.05 + 1.1 * sampler.draw_uniform()).round(2)
    young_urban_effect = np.where((age < 26) & (density > 4000), 0.7, 0)
    claim_rate = 0.08 * np.exp(0.02 * (bonus_malus - 50) + young_urban_effect)
    claim_counts = sampler.rng.poisson(claim_rate * exposure)
    policy_ids = np.arange(1, row_count + 1)
    policies = pl.DataFrame(
        {
            "IDpol": policy_ids,
            COUNT: claim_counts,
            EXPOSURE: exposure,
            "Area": np.array(list("ABCDEF"))[density // 1501],
            "VehPower": sampler.draw_integers(4, 15),
            "VehAge": sampler.draw_integers(0, 20),
            "DrivAge": age,
            "BonusMalus": bonus_malus,
            "VehBrand": sampler.draw_categories(["B1", "B2", "B3", "B12"]),
            "VehGas": sampler.draw_categories(["Regular", "Diesel"]),
            "Density": density,
            "Region": sampler.draw_categories(["R11", "R24", "R52", "R82", "R93"]),
        }
    )
    amounts = sampler.rng.gamma(1.5, np.repeat(800 + 20_000 / age, claim_counts)).round(2) + 1
    claims = pl.DataFrame({"IDpol": np.repeat(policy_ids, claim_counts), AMOUNT: amounts})
    policies.write_parquet(data_directory / "freMTPL2freq.parquet")
    claims.write_csv(data_directory / "freMTPL2sev.csv")
