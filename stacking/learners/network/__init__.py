"""A neural network for tables. JAX trains it, and NumPy alone predicts."""
