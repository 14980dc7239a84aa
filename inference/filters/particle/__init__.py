"""Sequential Monte Carlo: what all particle filters share, and the bootstrap filter."""
