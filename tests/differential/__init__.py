"""Seeded random state-space models in one and two dimensions, and their answers by dense quadrature."""
