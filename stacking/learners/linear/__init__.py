"""Linear models, GLMs and kernel models, fitted along a path of penalties."""
