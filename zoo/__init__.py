"""Probabilistic models for markets and text, over one shared inference layer."""

import os
import sys

import lazy_loader

# JAX takes seconds to import, so float64 is requested without importing it.
if "jax" in sys.modules:
    sys.modules["jax"].config.update("jax_enable_x64", True)
else:
    os.environ["JAX_ENABLE_X64"] = "1"

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
