"""`lpcm dump` shows every byte of a file, damaged or not."""

import json

import numpy as np

from samples import drive, save, written


def test_dump_accounts_for_every_byte(lpcm):
    save("a.lpcm", blob := written(drive(3), "paper"))
    entries = json.loads(lpcm("dump", "a.lpcm", "--json", "--hex"))
    assert b"".join(bytes.fromhex(entry["hex"]) for entry in entries) == blob[8:]
    assert [(e["scan"], e["kind"], e["references"]) for e in entries if e["type"] == "frame"] == [
        (0, "I", []),
        (2, "I", []),
        (1, "B", [0, 2]),
    ]
    assert [row["stamp_ns"] for row in entries[-3]["poses"]] == [0, 10**8, 2 * 10**8]
    assert entries[-2]["gops"][0]["size"] == 3
    assert (
        lpcm("dump", "a.lpcm", "--frames", "1").count("crc")
        == lpcm("dump", "a.lpcm", "--type", "footer").count("crc")
        == 1
    )


def test_dump_goes_on_past_damage(lpcm):
    blob = written(drive(3))
    text = lpcm("dump", save("a.lpcm", blob[:3000] + blob[3001:-9]), status=3)
    assert (text.count(" gap, "), text.count(" frame, ")) == (2, 2)


def test_dump_saves_planes_and_guides(lpcm):
    lpcm("dump", save("a.lpcm", written(drive(3), inter="pose-warp")), "--frames", "1", "--planes", "planes.npz")
    arrays = {name.partition("_")[2]: array for name, array in np.load("planes.npz").items()}
    assert arrays["range"].shape == arrays["range_guide1"].shape == (16, 512)
    np.testing.assert_allclose(
        np.sort(arrays["range"][arrays["range_mask"]]) * 0.002,
        np.sort(np.linalg.norm(drive(3)[1].xyz(), axis=1)),
        atol=1e-4,
    )
