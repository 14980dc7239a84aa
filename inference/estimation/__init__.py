"""The context that every estimator receives, and the typed results that it returns."""
