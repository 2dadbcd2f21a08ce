"""The actuarial GLM: banded factors, formulas and inference."""
