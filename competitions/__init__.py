"""Built-in studies. Each is registered in pyproject.toml, under `stacking.studies`."""
