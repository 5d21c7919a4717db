import sys

import numpy as np
import pytest

from panoloc_core.nets.trained import read_trained

from support import ROOT, copy_street, on_loopback

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]


def test_two_processes_draw_their_own_batches_and_share_their_gradients(tmp_path):
    run = on_loopback(*TORCHRUN, ROOT / "test/train/two_ranks.py", tmp_path)
    assert run.returncode == 0, run.stderr
    weights, draws = np.transpose([np.loadtxt(tmp_path / f"{rank}.txt") for rank in (0, 1)])
    assert weights[0] == weights[1] == pytest.approx(5, abs=0.01)  # alone, they would reach 0 and 10
    assert draws[0] != draws[1]


def test_the_command_trains_a_descriptor_under_torchrun(demo, tmp_path):
    folder, out = copy_street(demo, tmp_path / "in", 30), tmp_path / "a.safetensors"
    options = "--epochs", 1, "--views-per-panorama", 1, "--out", out
    run = on_loopback(*TORCHRUN, "-m", "panoloc_core", "train", "descriptor", folder, *options)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("Wrote") == 1
    assert "vlad.centres" in read_trained(out, "descriptor").arrays
    assert sorted(tmp_path.iterdir()) == [out, folder]
