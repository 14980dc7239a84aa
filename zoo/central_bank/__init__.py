"""Predicts changes in interest rates from a central bank's documents (Moniz and de Jong 2014)."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
