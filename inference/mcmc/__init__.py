"""Markov chain Monte Carlo samplers of the parameters of a state-space model."""
