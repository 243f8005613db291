"""Files over HTTP and S3, and work on a Dask cluster. Every server is started here, on loopback."""

import logging
import multiprocessing
import os
import pickle
import signal
import threading
import urllib.request
from concurrent.futures import Executor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import numpy as np
import pytest
import torch
from distributed import Client, LocalCluster
from moto.server import ThreadedMotoServer

from lpcm_core import LpcmError, Reader, Writer
from lpcm_core.workers import finished
from lpcm_tools.demo import write_drive
from lpcm_tools.encoding import encode
from lpcm_tools.summary import summarise
from samples import SMALL, drive, files, raw, save, written


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_one_scan_over_http_fetches_only_its_own_bytes(tmp_path):
    blob, sent = written(drive(4) * 10, gop=2), []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self, size=None):
            self.send_response(200 if size is None else 206)
            self.send_header("Content-Length", len(blob) if size is None else size)
            self.end_headers()

        def do_GET(self):
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            self.do_HEAD(last + 1 - first)
            sent.append(self.wfile.write(blob[first : last + 1]))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert raw(Reader(f"http://127.0.0.1:{server.server_port}/a.lpcm")[21].points) == raw(drive(4)[1].points)
        with pytest.raises(LpcmError, match="cannot list a folder"):
            encode(f"http://127.0.0.1:{server.server_port}/drive/", tmp_path / "a.lpcm")
        server.shutdown()
    assert sum(sent) < len(blob) / 20


@pytest.fixture
def s3(monkeypatch):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    (server := ThreadedMotoServer("127.0.0.1", 0, verbose=False)).start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint, "key": "dummy", "secret": "dummy"})
    urllib.request.urlopen(urllib.request.Request(f"{endpoint}/scans", method="PUT"))
    yield fsspec.filesystem("s3")
    server.stop()


def test_s3_serves_as_input_and_output(lpcm, s3):
    write_drive(Path("in"), 3, SMALL)
    s3.put("in", "scans/in", recursive=True)
    s3.call_s3("put_object", Bucket="scans", Key="in/")  # as a console's "create folder" does
    lpcm("encode", "in", "-o", "local.lpcm")
    lpcm("encode", "s3://scans/in", "-o", "s3://scans/a.lpcm")
    assert summarise("s3://scans/a.lpcm").tracks == summarise("local.lpcm").tracks
    lpcm("verify", "s3://scans/a.lpcm", "--against", "s3://scans/in")
    assert "--force" in lpcm("encode", "in", "-o", "s3://scans/a.lpcm", status=1)
    lpcm("decode", "s3://scans/a.lpcm", "-o", "s3://scans/out")
    s3.get("scans/out", "out", recursive=True)
    assert files("out") == files("in")
    stored = s3.cat("scans/a.lpcm")
    with pytest.raises(LpcmError), Writer("s3://scans/a.lpcm", overwrite=True) as writer:
        writer.write(drive(1)[0].points)
        writer.write(drive(1)[0].points["x"])
    assert s3.cat("scans/a.lpcm") == stored
    assert "no such file" in lpcm("info", "s3://scans/missing", status=1)


def test_a_cluster_writes_the_same_bytes_even_if_a_worker_dies(lpcm):
    write_drive(Path("in"), 6, SMALL)
    lpcm("encode", "in", "-o", "local.lpcm", "--gop", "2")
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        lpcm("encode", "in", "-o", "a.lpcm", "--gop", "2", "--cluster", cluster.scheduler_address)
        lpcm("decode", "a.lpcm", "-o", "out", "--cluster", cluster.scheduler_address)
        assert Path("a.lpcm").read_bytes() == Path("local.lpcm").read_bytes()
        assert files("out") == files("in")

        def scans():
            for number, scan in enumerate(drive(4) * 3):
                if number == 6:
                    os.kill(cluster.workers[0].pid, signal.SIGKILL)
                yield scan

        options = {"inter": "voxel-flow", "coder": "neural", "gop": 2}
        assert written(scans(), executor=client.get_executor(pure=False), **options) == written(drive(4) * 3, **options)


@pytest.mark.parametrize("sight", ["the same files", "other files", "no files"])
def test_workers_read_the_scan_files_if_they_can(tmp_path, sight):
    root, sizes = tmp_path / "in", []
    for number, scan in enumerate(drive(4)):
        save(root / "velodyne" / f"{number}.bin", raw(scan.points))
        save(root / "labels" / f"{number}.label", (np.arange(len(scan.points), dtype="<u4") // 99).tobytes())

    class Elsewhere(Executor):
        def submit(self, function, *arguments):
            sizes.append(len(sent := pickle.dumps((function, arguments))))
            function, arguments = pickle.loads(sent)
            whole = (path := root / "velodyne" / "1.bin").read_bytes()
            if sight == "other files":
                path.write_bytes(whole[:-16] + whole[:16])
            elif sight == "no files":
                path.unlink()
            result = function(*arguments)
            path.write_bytes(whole)
            return finished(result)

    encode(root, tmp_path / "local.lpcm", gop=2)
    encode(root, tmp_path / "a.lpcm", gop=2, executor=Elsewhere())
    assert (tmp_path / "a.lpcm").read_bytes() == (tmp_path / "local.lpcm").read_bytes()
    assert (max(sizes) < drive(4)[0].points.nbytes) == (sight == "the same files")


def first_bytes(scan):
    return raw(scan.points)[:64]


@pytest.mark.filterwarnings("ignore:.*worker processes")
@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_data_loader_shares_a_reader_between_processes(tmp_path, method):
    reader = Reader(save(tmp_path / "a.lpcm", written(drive(4) * 4)), fields=["intensity"])
    list(reader)
    options = {
        "num_workers": 2,
        "multiprocessing_context": multiprocessing.get_context(method),
        "collate_fn": first_bytes,
    }
    assert list(torch.utils.data.DataLoader(reader, batch_size=None, **options)) == [
        first_bytes(scan) for scan in drive(4) * 4
    ]
