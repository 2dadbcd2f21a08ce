"""Label-free features: columns that are added to the table once, before any step runs."""
