import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from recbench.data.catalogue import CATALOGUE, DataSet, Download

CONTENT = b"label,a\n1,x\n"
MD5 = hashlib.md5(CONTENT).hexdigest()


@pytest.fixture
def publish(tmp_path, cold_cache, monkeypatch):
    """Registers the data set `toy`, served from this machine."""
    site = tmp_path / "site"
    site.mkdir()
    (site / "train.csv").write_bytes(CONTENT)
    (site / "page.zip").write_text("<html>Sign in</html>")
    with zipfile.ZipFile(site / "toy.zip", "w") as archive:
        archive.writestr("toy/train.csv", CONTENT)
        archive.writestr("../../stray.txt", "not asked for")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    monkeypatch.delenv("RECBENCH_OFFLINE")
    monkeypatch.setenv("RECBENCH_DATA", str(tmp_path / "mine"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def register(file="toy.zip", member="train.csv", md5=MD5, sha256=None):
        source = Download(f"http://127.0.0.1:{server.server_port}/{file}", {member: md5}, sha256)
        toy = DataSet("toy", "A toy", "nobody", ((member,),), downloads=(source,))
        monkeypatch.setitem(CATALOGUE, "toy", toy)

    yield register
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("file", ["toy.zip", "train.csv"])
def test_a_set_is_downloaded_once(publish, cli, cold_cache, tmp_path, file):
    publish(file, sha256=hashlib.sha256((tmp_path / "site" / file).read_bytes()).hexdigest())
    assert "present" not in cli("data").out
    first, second = cli("data", "toy"), cli("data", "toy")
    assert (first.status, "GET" in first.err, "GET" in second.err) == (0, True, False)
    assert (cold_cache / "data/toy/train.csv").read_bytes() == CONTENT
    assert "present" in cli("data").out
    assert not list(tmp_path.rglob("stray.txt"))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"sha256": "0" * 64}, "wrong checksum"),
        ({"md5": "0" * 32}, "wrong checksum"),
        ({"file": "gone.zip"}, "HTTP 404"),
        ({"file": "page.zip"}, "not a whole zip"),
        ({"member": "test.csv"}, "does not hold test.csv"),
    ],
)
def test_a_failed_download_leaves_nothing(publish, cli, cold_cache, fault, message):
    publish(**fault)
    finished = cli("data", "toy")
    assert finished.status == 2 and message in finished.err
    assert not [path for path in (cold_cache / "data").iterdir() if path.is_dir()]


def test_offline_makes_no_request(publish, cli, monkeypatch):
    publish()
    monkeypatch.setenv("RECBENCH_OFFLINE", "1")
    finished = cli("data", "toy")
    assert finished.status == 2 and "RECBENCH_OFFLINE" in finished.err and "GET" not in finished.err


def test_a_local_copy_comes_first(publish, cli, tmp_path):
    publish()
    (tmp_path / "mine/toy").mkdir(parents=True)
    (tmp_path / "mine/toy/train.csv").touch()
    assert cli("data", "toy") == (0, f"toy: {tmp_path / 'mine/toy'}\n", "")
