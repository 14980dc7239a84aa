"""Estimators for exchangeable documents, whose Dirichlet and categorical sites are conjugate."""
