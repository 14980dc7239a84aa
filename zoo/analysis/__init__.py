"""Curves, betas and risk from the fits of the zoo's models, and their baselines."""
