"""The adapted particle filter, whose proposal is conditioned on the current row."""
