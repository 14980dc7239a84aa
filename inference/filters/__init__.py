"""Filters: algorithms that integrate the latent state out of a state-space model."""
