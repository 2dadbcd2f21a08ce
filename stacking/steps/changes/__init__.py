"""Steps for targets that have a current value, which may change."""
