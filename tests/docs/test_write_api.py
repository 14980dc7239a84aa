import inspect
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def write_api():
    return runpy.run_path(str(ROOT / "docs/write_api.py"))


@pytest.mark.parametrize(
    ("path", "formatter"), [("docs/api.md", "format_page"), ("zoo/models/__init__.pyi", "format_stub")]
)
def test_write_api_committed_file_is_current(write_api, path, formatter):
    assert (ROOT / path).read_text("utf-8") == write_api[formatter](), "run docs/write_api.py"


def test_public_api_lists_every_exported_name(write_api):
    for module_name, names in write_api["read_public_names"]().items():
        module = write_api["get_module"](module_name)
        exported = {name for name in module.__all__ if not inspect.ismodule(getattr(module, name))}
        assert exported == set(names), module_name
