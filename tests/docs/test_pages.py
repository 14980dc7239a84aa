"""The manual's code and the examples run, and its links resolve."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PYTHON_BLOCK = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
SIMULATED_PAGE = ROOT / "docs/models.md"
REAL_DATA_PAGES = [
    path for path in PAGES if path != SIMULATED_PAGE and PYTHON_BLOCK.search(path.read_text("utf-8"))
]
pytestmark = pytest.mark.filterwarnings("error::latentzoo.ConvergenceWarning")


def run_page(path):
    namespace = {}
    exec("\n".join(PYTHON_BLOCK.findall(path.read_text("utf-8"))), namespace)
    return namespace


@pytest.fixture
def data_working_directory(real_data_directory, tmp_path, monkeypatch):
    for path in real_data_directory.rglob("*.*"):
        link = tmp_path / path.name
        if not link.exists():
            link.symlink_to(path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.thorough
def test_models_page_simulated_data_converges():
    namespace = run_page(SIMULATED_PAGE)
    assert namespace["fit"].converged
    assert "news.loading[0]" in namespace["with_news"].explain(namespace["data"].assign(news=0.0))


@pytest.mark.real_data
@pytest.mark.parametrize("page", REAL_DATA_PAGES, ids=lambda path: path.stem)
def test_page_real_data_runs_without_convergence_warning(data_working_directory, page):
    assert "lz" in run_page(page)


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("command_line", "expected_output"),
    [
        ("news_index.py jgbcm_all.csv us_epu_daily.csv 2010 2010", "with the index minus without"),
        ("topic_curve.py jgbcm_all.csv reuters_headlines_2008_2011.csv.gz 2010 2010", "fiscal.loading"),
        ("hierarchical_volatility.py BA.csv BP.csv", "phi[BP]"),
    ],
    ids=lambda value: value.split(".")[0],
)
def test_example_real_data_prints_result(
    data_working_directory, monkeypatch, capsys, command_line, expected_output
):
    arguments = command_line.split()
    monkeypatch.setattr("sys.argv", arguments)
    runpy.run_path(str(ROOT / "examples" / arguments[0]))
    assert expected_output in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_page_relative_links_exist(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
