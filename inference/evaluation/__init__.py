"""Backtests, comparisons of models and methods, calibration, and panels of fits."""
