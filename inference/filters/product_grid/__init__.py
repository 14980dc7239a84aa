"""Quadrature over a state of two coordinates, on the product of two axes."""
