"""A model's likelihood inside a PyMC model. Importing `op` needs the extra `pymc`."""
