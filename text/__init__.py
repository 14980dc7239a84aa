"""Text processing: tokens, word counts, classifiers, and time series from dated documents."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
