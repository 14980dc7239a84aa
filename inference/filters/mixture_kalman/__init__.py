"""Filters for conditionally linear Gaussian models: Rao-Blackwellised and collapsed."""
