"""Per-row explanations: one contribution per input column, which add up to the prediction."""
