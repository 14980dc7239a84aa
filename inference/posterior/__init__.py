"""What the Bayesian methods share: the posterior density, its modes, proposals and summaries."""
