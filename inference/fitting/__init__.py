"""Fitting a model of any family, the resulting fits, and their files."""
