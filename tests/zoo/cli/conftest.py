import pytest
from cli_support import FLOW, USER_MODEL_SOURCE

from latentzoo.studies.simulated_curve import simulate_market


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """The current directory, with a user's model in user.py and simulated flow.csv and prices.csv."""
    (tmp_path / "user.py").write_text(USER_MODEL_SOURCE)
    FLOW.to_csv(tmp_path / "flow.csv")
    (100 + FLOW).rename("Close").to_csv(tmp_path / "prices.csv")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def yields_file(tmp_path_factory):
    """Simulated zero rates on 120 business days."""
    path = tmp_path_factory.mktemp("data") / "yields.csv"
    simulate_market(120, 0).data.rename(columns="{:g}Y".format).to_csv(path)
    return path
