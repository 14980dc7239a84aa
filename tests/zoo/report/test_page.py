"""The HTML page is complete and self-contained, and escapes users' text."""

import html
import os
import re
import shutil
import subprocess
from functools import partial
from html.parser import HTMLParser

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentzoo.inference.diagnostics.diagnosis import Diagnosis
from latentzoo.report.output import Report
from latentzoo.report.provenance import Provenance
from latentzoo.report.style import create_panels, label_panel

MARKUP_TEXT = (
    '=1+1</title></pre></td>"><script>document.title="run"</script><img src=x onerror=alert(1)>{{7*7}}$x^$'
)


class ParsedPage(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def draw_figure(text):
    figure, (panel,) = create_panels(text, 1, height=1)
    panel.plot([1, 2], label=text)
    label_panel(panel, text, is_dated=False)
    return figure


def build_report(text, has_plot=False):
    """Return a report with `text` in every field that can hold a user's text."""
    index = pd.Index([text], name=text)
    tables = {
        "estimates": pd.DataFrame({text: [text], "value": [-1.5]}, index),
        "diagnosis": pd.DataFrame({"passed": False, "finding": text, "advice": text}, index),
        "long": pd.DataFrame({"value": range(1000)}),
    }
    provenance = Provenance(text, text, {text: text}, {text: text}, [text], [text])
    figures = {text: partial(draw_figure, text)} if has_plot else {}
    return Report(f"Found {text}.\n\n  {text}", {"converged": False}, tables, figures, provenance=provenance)


def test_render_page_full_report_has_ordered_sections_and_no_external_resource(tmp_path):
    build_report(MARKUP_TEXT, has_plot=True).write(tmp_path)
    page = ParsedPage((tmp_path / "report.html").read_text(encoding="utf-8"))
    sections = [attributes["id"] for tag, attributes in page.tags if tag == "section"]
    assert sections == ["verdict", "estimates", "plots", "diagnostics", "summary", "reproduce"]
    assert f"Found {MARKUP_TEXT}." in page.text
    assert "did not converge" in page.text
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert [source[:22] for source in sources] == ["data:image/png;base64,"]
    links = [attributes["href"] for _, attributes in page.tags if "href" in attributes]
    assert [(tmp_path / link).is_file() for link in links if not link.startswith("#")] == [True] * 3
    assert len(list(tmp_path.glob("*.png"))) == 1


@given(
    st.lists(st.sampled_from([*"<>\"'&/={} ", "script", "</td>", "<!--", "日本"]), min_size=1).map("".join)
)
def test_render_page_any_text_adds_no_tag(text):
    def list_tags(report):
        diagnosis = Diagnosis(report.tables["diagnosis"])
        return [ParsedPage(markup).tags for markup in (report.html(), diagnosis._repr_html_())]

    text = re.sub(" +", " ", f"a{text}z")
    assert list_tags(build_report(text)) == list_tags(build_report("plain"))


def test_render_page_mixed_table_marks_only_numeric_columns():
    table = pd.DataFrame({"empty": None, "mean": 1.5, "status": "ok", "rows": 3, "converged": True}, ["a"])
    page = ParsedPage(Report("", {}, {"estimates": table}).html())
    (classes,) = (attributes["class"] for tag, attributes in page.tags if tag == "table")
    assert classes.split() == ["dataframe", "numeric-2", "numeric-4"]


def test_render_page_study_shows_title_conclusion_and_fit_statuses():
    record = {"fits": {"plain": {"converged": True, "status": "all starts agree"}}}
    page = Report("A study, 2008\n\nText helped.\n  a  b\n\nDetail", record).html()
    assert "<h1>A study, 2008</h1>" in page
    assert re.search(r'id="verdict">\s*<p>Text helped.</p>\s*</section>', page)
    assert re.search(r'id="diagnostics">.*fits plain.*all starts agree', page, re.DOTALL)


def test_render_page_text_starting_with_data_description_shows_conclusion_first():
    page = Report("12 releases.\n\nText did not help.\n  a  b", {}).html()
    assert re.search(r'id="verdict">\s*<p>Text did not help.</p>\s*<p>12 releases.</p>', page)


def test_repr_html_notebook_gets_page_in_sandboxed_frame():
    ((tag, attributes),) = ParsedPage(build_report(MARKUP_TEXT)._repr_html_()).tags
    assert tag == "iframe"
    assert "sandbox" in attributes
    assert MARKUP_TEXT in ParsedPage(attributes["srcdoc"]).text


@pytest.mark.browser
@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_render_page_in_narrow_browser_fits_aligns_numbers_and_runs_no_script(tmp_path):
    build_report(MARKUP_TEXT, has_plot=True).write(tmp_path)
    probe = tmp_path / "probe.html"
    probe.write_text(
        """<iframe src="report.html" width="400" onload="
            const page = this.contentDocument, root = page.documentElement;
            document.body.textContent = [
                page.title, page.querySelector('#verdict p').innerText, page.scripts.length,
                [...page.images].map(image => image.naturalWidth > 1000),
                root.scrollWidth <= root.clientWidth,
                [...page.querySelectorAll('#estimates td')].map(cell => getComputedStyle(cell).textAlign),
            ].join('|')"></iframe>"""
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update allow-file-access-from-files dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    arguments = [*(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    result = subprocess.run(
        ["chromium", *arguments, probe.as_uri()], capture_output=True, text=True, timeout=120, check=True
    )
    assert html.unescape(re.search("<body>(.*)</body>", result.stdout)[1]).split("|") == [
        MARKUP_TEXT,
        f"Found {MARKUP_TEXT}.",
        "0",
        "true",
        "true",
        "left,left,right",
    ]
