"""The grid (point-mass) filter for a one-dimensional state."""
