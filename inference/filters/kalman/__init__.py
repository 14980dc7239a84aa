"""The Kalman filter and smoother, and the Kalman step that other filters reuse."""
