"""Both decoders pass the frozen streams, and the runner fails a decoder that is wrong in any small way."""

import itertools
import json
import re
import shutil
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from lpcm_conformance.runner import STREAMS, manifest, run_streams
from lpcm_core import LpcmError, decompress
from lpcm_tools.conforming import outputs
from lpcm_tools.files.inputs import read_scans
from samples import files, raw, save, written

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "conformance" / "decode.py"


def command(*words):
    return " ".join([sys.executable, *map(str, words), "{input} {output}"])


@pytest.mark.parametrize("entry", manifest(), ids=lambda entry: entry["name"])
def test_the_codec_passes(entry):
    if entry["tier"] == "faulty":
        with pytest.raises(LpcmError):
            outputs(STREAMS / f"{entry['name']}.lpcm")
        return
    with zipfile.ZipFile(STREAMS / entry["expected"]) as expected:
        assert outputs(STREAMS / f"{entry['name']}.lpcm") == {name: expected.read(name) for name in expected.namelist()}


def test_the_reference_decoder_passes_and_the_streams_reach_its_branches(lpcm):
    measured = command("-m coverage run --branch --parallel-mode --source", REFERENCE.parent / "reference", REFERENCE)
    assert f"{len(manifest())} of {len(manifest())} streams pass" in lpcm("conformance", "--decoder", measured)
    for step in (["combine"], ["json"]):
        subprocess.run([sys.executable, "-m", "coverage", *step], check=True, capture_output=True)
    totals = json.loads(Path("coverage.json").read_text())["totals"]
    assert totals["covered_branches"] >= 0.95 * totals["num_branches"]


@pytest.mark.parametrize(("preset", "options"), [("fast", {}), ("best", {"coder": "neural"}), ("paper", {})])
def test_the_reference_decoder_gives_the_bits_of_real_scans(data, tmp_path, preset, options):
    scans = list(itertools.islice(read_scans(data / "kitti-city"), 2))
    path = save(tmp_path / "a.lpcm", written(scans, preset, gop_shape="ibp", **options))
    subprocess.run([sys.executable, REFERENCE, path, tmp_path], check=True)
    assert [files(tmp_path)[f"0-{number}.points"] for number in range(2)] == [raw(scan.points) for scan in scans]


def test_the_reference_decoder_gives_the_bytes_of_real_packets(data, lpcm, tmp_path):
    capture = data / "packets" / "ouster-crc-pcap" / "crc_test.pcap"
    lpcm("encode", capture.parent, "-o", "a.lpcm")
    assert re.search(r"^ *\d+  packets, ", lpcm("dump", "a.lpcm"), re.MULTILINE)
    subprocess.run([sys.executable, REFERENCE, "a.lpcm", tmp_path], check=True)
    assert [path.read_bytes() for path in tmp_path.glob("*.original")] == [capture.read_bytes()]


MUTANTS = [
    ("nlms", "0.625", "0.626", "ordinary-fast"),
    ("nlms", "896", "800", "ordinary-fast"),
    ("rans16", "i16(11 +", "i16(12 +", "ordinary-rans16-fast"),
    ("rans16", "i // 16", "i // self.count", "rans16-states"),
    ("rans16", "plane %= 2**16", "pass", "rans16-ramp"),
    ("rans16", "self.guide if self.centred", "0 * self.guide if self.centred", "rans16-centred-echoes"),
    ("rans16", "i16(value - self.base)", "value - self.base", "rans16-extremes"),
    ("rans16", "-32768, 32767", "-99999, 99999", "rans16-weight-limits"),
    ("rans16", "context.classes.tolist()", "(0 * context.classes).tolist()", "rans16-classes"),
    ("rans16", "states.finish()", "pass", "rans16-state-left"),
    ("masks", "65535", "65536", "ordinary-fast"),
    ("corrections", "top - exponent, 31", "top - exponent, 3", "exponents"),
    ("beams", "scaled > nearest, 1, -1", "scaled > nearest, -1, 1", "decimals"),
    ("beams", "else np.nan, signs", "else np.nan, 1", "negative-nan"),
    ("sequence", "1e-5", "2e-5", "directions"),
    ("ray_table", "self.rounding & flag", "False", "ordinary-ray-table"),
    ("ray_table", "self.vectors[:, present]", "self.vectors[:, : part.points]", "ray-table-solid-state"),
    ("ray_table", "no_return_fill == 2", "no_return_fill == 3", "ray-table-bounded"),
    ("networks", "-2047 if", "0 if", "ordinary-best"),
    ("neural", "0.0125", "0.0126", "ordinary-best"),
    ("rays", "abs(rise) < 0.08", "abs(rise) < 0.04", "seam"),
    ("predictors", "<= 0.03 *", "<= 0.02 *", "low-delay"),
    ("container", "file.unsigned(4) == zlib.crc32(body)", "file.unsigned(4) >= 0", "body-checksum"),
    ("frames", "stream.unsigned(4) == zlib.crc32(content)", "stream.unsigned(4) >= 0", "hash"),
    ("registry", "self.version <= 1", "self.version <= 2", "plugin-version"),
    ("packets", "+ stagger %", "- stagger %", "uncommon-packets-rows"),
    ("packets", "reversed(description.checksums)", "description.checksums", "packets-checksums"),
    ("packet_checksums", "s != 65535", "True", "packets-checksums"),
    ("packet_descriptions", "bits >= 1", "bits >= 0", "packets-field-bits"),
    ("packet_images", " + q // 2", "", "packets-fields"),
    ("packet_images", "0.004", "0.002", "packets-neural"),
    ("packet_sequences", "min(order, n)", "order", "packets-groups"),
]


@pytest.mark.parametrize(("module", "right", "wrong", "stream"), MUTANTS)
def test_a_mutant_of_the_reference_decoder_fails(tmp_path, module, right, wrong, stream):
    shutil.copytree(REFERENCE.parent / "reference", tmp_path / "reference", ignore=shutil.ignore_patterns("*.pyc"))
    path = tmp_path / "reference" / f"{module}.py"
    source = path.read_text()
    assert right in source
    path.write_text(source.replace(right, wrong, 1))
    assert any(result.fault for result in run_streams(command(shutil.copy(REFERENCE, tmp_path)), only=stream))


@pytest.mark.parametrize(
    ("code", "only", "fault"),
    [
        ("pass", "ordinary-cloud", "0-0.points is missing"),
        ("pass", "faulty-cut", "did not refuse"),
        ("exit(3)", "ordinary-cloud", "it refused"),
        ("1/0", "faulty-cut", "crashed with status 1: ZeroDivisionError"),
        ("import time; time.sleep(60)", "faulty-cut", "did not end within 2 s"),
    ],
)
def test_a_lazy_crashing_or_hanging_decoder_fails(lpcm, code, only, fault):
    decoder = command(save("decoder.py", code))
    assert fault in lpcm(
        "conformance", "--decoder", decoder, "--only", only, "--timeout", "2", "--junit", "r.xml", status=1
    )
    assert fault in ElementTree.parse("r.xml").find("testcase/failure").get("message")


def test_the_first_difference_is_named(lpcm):
    code = "import sys, zipfile\ndata = bytearray(zipfile.ZipFile(sys.argv[1][:-4] + 'zip').read('0-0.points'))\n"
    code += "data[12 * 7 + 5] ^= 1\nopen(sys.argv[2] + '/0-0.points', 'wb').write(data)"
    report = json.loads(
        lpcm("conformance", "--decoder", command(save("d.py", code)), "--only", "y-cloud", "--json", status=1)
    )
    assert report["streams"][0]["fault"] == "track 0, scan 0, point 7, field y differs"
    assert report["features"]["sequence"] == [0, 1]


def test_the_streams_are_small():
    assert sum(path.stat().st_size for path in STREAMS.iterdir()) < 5_000_000


def test_the_file_that_the_specification_explains_is_right(lpcm):
    text = (ROOT / "spec" / "example.md").read_text()
    blob = bytes.fromhex(" ".join(re.findall(r"^(?:[0-9a-f]{2} ?)+(?=\s)", text, re.MULTILINE)))
    assert np.array_equal(decompress(blob), [[1, 2, 3], [1.5, 2, 3.25]])
    assert f"These {len(blob)} bytes" in text
    assert zlib.crc32(struct.pack("<6f", 1, 1.5, 2, 2, 3, 3.25)).to_bytes(4, "little").hex(" ") + "  " in text
    offsets = [entry["offset"] for entry in json.loads(lpcm("dump", save("a.lpcm", blob), "--json"))]
    assert offsets[1:] == [int(at) for at in re.findall(r"^a7 4c .*, at (\d+)$", text, re.MULTILINE)]
