"""Downloads, from a local server that mocks the publishers."""

import io
import os
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import latentzoo as lz
from latentzoo._base import limits
from latentzoo.datasets import fetch, read_factors, read_yields

OLD = "国債金利情報,,\n基準日,1年,10年\nR6.1.4,0.01,0.6\nR6.1.5,0.02,0.61\n".encode("cp932")
FIRST_ROW = b"R6.1.4,0.01,0.6\n"
NEW = OLD + b"R6.1.9,0.03,0.625\n"


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.server.user_agent = self.headers["User-Agent"]
        if self.server.response is None:
            self.server.finished.wait()
        else:
            self.wfile.write(self.server.response)

    def log_message(self, *arguments):
        pass


def build_response(body, status="200 OK", length=None):
    return f"HTTP/1.1 {status}\r\nContent-Length: {length or len(body)}\r\n\r\n".encode() + body


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Publisher) as running:
        running.paths = []
        running.response = build_response(OLD)
        running.finished = threading.Event()
        monkeypatch.setenv("LATENTZOO_MIRROR", f"http://127.0.0.1:{running.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield running
        running.finished.set()
        running.shutdown()


def test_fetch_recent_copy_skips_download(server, tmp_path):
    path = fetch("jgb", tmp_path)
    server.response = build_response(NEW)
    assert fetch("jgb", tmp_path).read_bytes() == OLD
    assert server.paths == ["/jgbs/reference/interest_rate/data/jgbcm_all.csv"]
    os.utime(path, (0, 0))
    assert read_yields(fetch("jgb", tmp_path))[10.0].tolist() == [0.6, 0.61, 0.625]


def test_fetch_prefixed_name_requests_publisher_path(server, tmp_path):
    server.response = build_response(b"observation_date,DGS10\n2024-01-02,3.95\n")
    assert read_yields(fetch("fred:dgs10", tmp_path)).iloc[0, 0] == 3.95
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("factors.CSV", "A title\n\n,Mkt-RF,RF\n20240102,-0.7,0.02\n20240103,1.1,0.02\n")
    server.response = build_response(packed.getvalue())
    assert read_factors(fetch("french-daily", tmp_path))["Mkt-RF"].tolist() == [-0.7, 1.1]
    assert server.paths == [
        "/graph/fredgraph.csv?id=DGS10",
        "/pages/faculty/ken.french/ftp/F-F_Research_Data_Factors_daily_CSV.zip",
    ]


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (build_response(b"gone", "404 Not Found"), "HTTP 404"),
        (build_response(NEW, "503 Busy"), "HTTP 503"),
        (build_response(OLD, length=len(NEW)), "truncated"),
        (b"HTTP/1.0 200 OK\r\n\r\n" + NEW[:-2], "truncated"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (len(NEW), NEW), "failed"),
        (build_response(OLD[: OLD.index(b"R6.1.5")]), "ends on 2024-01-04"),
        (build_response(NEW.replace(FIRST_ROW, b"")), "starts on 2024-01-05"),
        (build_response(NEW.replace(FIRST_ROW, b"R6.1.4,-,-\n")), "starts on 2024-01-05"),
        (build_response(b"<!DOCTYPE html><title>Maintenance</title>"), "a web page"),
        (build_response(b""), "empty"),
        (build_response(NEW, length=limits.MAX_FILE_BYTES + 1), "above the limit"),
        (b"", "failed"),
        (None, "timed out"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_fetch_bad_response_keeps_copy(server, tmp_path, response, message):
    path = fetch("jgb", tmp_path)
    timeout = 0.2 if response is None else 60
    server.response = response
    with pytest.raises(lz.DataError, match=f"127.0.0.1.*{message}.*is kept"):
        fetch("jgb", tmp_path, refresh=True, timeout=timeout)
    os.utime(path, (0, 0))
    with pytest.warns(UserWarning, match=message):
        assert fetch("jgb", tmp_path, timeout=timeout).read_bytes() == OLD
    assert set(tmp_path.iterdir()) == {path, tmp_path / f".{path.name}.sha256"}


@pytest.mark.parametrize("is_download", [True, False])
def test_fetch_edited_copy_or_unrelated_file_is_kept(server, tmp_path, is_download):
    path = fetch("jgb", tmp_path) if is_download else tmp_path / "jgbcm_all.csv"
    content = OLD.replace(b"0.61", b"0.62") if is_download else b"my notes"
    path.write_bytes(content)
    server.response = build_response(NEW)
    with pytest.raises(lz.DataError, match="was edited" if is_download else "not a downloaded copy"):
        fetch("jgb", tmp_path, refresh=True)
    assert path.read_bytes() == content


def test_fetch_copy_without_record_is_backed_up_once(server, tmp_path):
    (tmp_path / "jgbcm_all.csv").write_bytes(OLD)
    server.response = build_response(NEW)
    with pytest.warns(UserWarning, match="is saved as"):
        fetch("jgb", tmp_path, refresh=True)
    assert fetch("jgb", tmp_path, refresh=True).read_bytes() == NEW
    assert [path.read_bytes() for path in tmp_path.glob("*.bak")] == [OLD]


def test_fetch_current_month_file_accepts_later_start(server, tmp_path):
    fetch("jgb-this-month", tmp_path)
    next_file = NEW.replace(FIRST_ROW, b"")
    server.response = build_response(next_file)
    assert fetch("jgb-this-month", tmp_path, refresh=True).read_bytes() == next_file


@pytest.mark.parametrize(
    ("name", "prefix"),
    [("fred:DGS10", "Python-urllib/"), ("treasury", "Python-urllib/"), ("fed-curve", "Mozilla/")],
)
def test_fetch_sends_user_agent_of_publisher(server, tmp_path, name, prefix):
    server.response = build_response(b"observation_date,DGS10\n2024-01-02,3.95\n")
    fetch(name, tmp_path)
    assert server.user_agent.startswith(prefix)


def test_fetch_without_folder_uses_cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("LATENTZOO_CACHE_DIR", str(tmp_path))
    assert fetch("jgb") == tmp_path / "data" / "jgbcm_all.csv"


def test_fetch_failure_without_copy_leaves_no_file(server, tmp_path):
    server.response = build_response(OLD, length=len(NEW))
    with pytest.raises(lz.DataError, match="truncated"):
        fetch("jgb", tmp_path)
    for name in ("jbg", "fred:../x", "french:a/b"):
        with pytest.raises(lz.DataError, match="unknown data set"):
            fetch(name, tmp_path)
    assert (list(tmp_path.iterdir()), len(server.paths)) == ([], 1)


def test_data_get_prints_path_or_one_error_line(server, tmp_path, run_command):
    assert run_command("data", "get", "jgb", "--out", tmp_path)[:2] == (0, f"{tmp_path / 'jgbcm_all.csv'}\n")
    server.response = build_response(b"", "500 Oops")
    code, out, error = run_command("data", "get", "jgb", "--out", tmp_path, "--refresh")
    assert (code, out, error.count("\n")) == (2, "", 1)
    assert "fred:SERIES" in run_command("data", "get")[1]
