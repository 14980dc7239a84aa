"""Quadrature over the initial state, for a state that then moves without noise."""
