"""The extended Kalman filter: an approximation, and the surrogate of the adapted particle filter."""
