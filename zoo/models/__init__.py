"""The zoo. Each function returns a declaration; none holds inference code."""

import lazy_loader

from ._registry import list_entries

_names_by_module = {
    module: [entry.name for entry in list_entries() if entry.module == module]
    for module in {entry.module for entry in list_entries()}
}
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs=_names_by_module)
