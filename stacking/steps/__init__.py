"""The steps of a stack. Each reads columns and adds one prediction column under its own name."""
