import shutil
import subprocess
import sys
from pathlib import Path

import latentzoo as lz

MODEL_SOURCE = '''
from latentzoo.inference.model.model import Model

__all__ = ["added"]
DATA_TYPE = "series"

def added(size: int = 3) -> Model:
    """An example model."""
'''


def test_registry_new_file_is_listed_by_command_line(tmp_path):
    package = tmp_path / "latentzoo"
    shutil.copytree(Path(lz.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "models/added_model.py").write_text(MODEL_SOURCE)
    output = subprocess.check_output([sys.executable, "-m", "latentzoo", "models"], cwd=tmp_path, text=True)
    assert "added: An example model.\n    size=3" in output
