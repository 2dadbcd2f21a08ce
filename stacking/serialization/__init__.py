"""Model persistence in formats that execute no code when they are opened."""
