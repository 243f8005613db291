"""Training is seeded and resumable, and its integer networks are their torch originals."""

from pathlib import Path

import numpy as np
import pytest
import torch

from lpcm_core.contracts import Role
from lpcm_plugins.coders.neural import coder as neural
from lpcm_plugins.coders.neural import passes
from lpcm_plugins.coders.neural.taps import PlaneModel
from lpcm_plugins.networks.runtime import run_image
from lpcm_plugins.networks.weights import ONE, shipped
from lpcm_tools.demo import write_drive
from lpcm_tools.images import as_coded
from lpcm_tools.training import loop
from lpcm_tools.training.coder import CoderTask, bits_of
from lpcm_tools.training.flow import FlowTask
from lpcm_tools.training.segmenter import SegmenterTask
from samples import SMALL, drive, files

TOLERANCE = 0.03  # RMS, in units of 1.0: the integer runtime rounds each activation to 1/128


@pytest.mark.parametrize(("task", "name"), [(FlowTask, "voxel-flow"), (SegmenterTask, "segmenter")])
@pytest.mark.parametrize("shape", [(16, 64), (5, 37), (1, 1)])
def test_an_integer_network_agrees_with_torch(task, name, shape):
    model = task().loaded(shipped(name))
    image = np.random.default_rng(0).integers(-100, 100, (task.inputs, *shape)).astype(np.float32)
    expected = model(torch.from_numpy(image)[None] / ONE)[0].detach().numpy()
    assert task().exported(model) == shipped(name)
    assert np.sqrt(np.mean((run_image(model.network(), image) / ONE - expected) ** 2)) < TOLERANCE < expected.std()


def test_the_coder_spends_the_bits_that_torch_predicts():
    plane, context = next((p, c) for p, c in next(as_coded(drive(1))).planes if c.role == Role.RANGE)
    features, truths = map(
        torch.from_numpy, passes.examples(PlaneModel.unpack(shipped("range")).design, plane, context)
    )
    expected = bits_of(CoderTask("range").loaded(shipped("range"))(features / ONE), truths).mean().item()
    assert neural.Neural().cell_bits(plane, context)[context.mask].mean() == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("network", ["range", "field", "voxel-flow", "segmenter"])
def test_trained_weights_travel_in_the_file(lpcm, network):
    write_drive(Path("in"), 3, SMALL)
    Path("in/scans").rename("in/velodyne")
    Path("in/poses.txt").unlink()
    Path("in/labels").mkdir()
    for scan in drive(3):
        np.where(scan.points["z"] < -1.7, 40, 50).astype("<u4").tofile(
            Path("in/labels", scan.name).with_suffix(".label")
        )
    lpcm("train", network, "in", "-o", "mine.weights", "--steps", "3")
    lpcm(
        "encode",
        "in",
        "-o",
        "a.lpcm",
        "--preset",
        "best" if network in neural.NETWORKS else "paper",
        "--weights",
        "mine.weights",
    )
    assert "does not run" in lpcm("encode", "in", "-o", "b.lpcm", "--weights", "mine.weights", status=1)
    Path("mine.weights").unlink()
    lpcm("decode", "a.lpcm", "-o", "out")
    assert files("out") == files("in")


def test_a_stopped_run_resumes_to_the_same_weights(lpcm, monkeypatch):
    write_drive(Path("in"), 1, SMALL)
    command, batch, calls = ["train", "field", "in", "--steps", "8", "--start", "fresh", "-o"], CoderTask.batch, []
    lpcm(*command, "whole")
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return batch(*arguments)

    monkeypatch.setattr(CoderTask, "batch", interrupted)
    lpcm(*command, "resumed", status=130)
    assert "step 1 of" not in lpcm(*command, "resumed")
    assert Path("resumed").read_bytes() == Path("whole").read_bytes()
