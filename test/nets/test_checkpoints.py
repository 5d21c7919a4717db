"""Files in the layouts of OpenIBL and cirtorch, against those methods written out in plain torch."""

import numpy as np
import pytest
import torch
from torch.nn.functional import linear, normalize

from panoloc_core import PanolocError
from panoloc_core.features.head import Head
from panoloc_core.nets.catalog import find_descriptor

import weights

PIXELS = np.random.default_rng(0).integers(0, 256, (96, 160, 3), np.uint8)
IMAGE = torch.tensor(PIXELS).permute(2, 0, 1)[None].float()


def described(path):
    found = find_descriptor(str(path))
    with torch.no_grad():
        features = found.network.source(torch.tensor(PIXELS)).numpy()
    return Head.from_arrays(found.head, found.pooling).describe_view(features)


@torch.no_grad()
@pytest.mark.parametrize("wrapped", [False, True])
def test_sfrs(tmp_path, wrapped):
    base = weights.vgg16()
    assign, centres, pca, bias = (
        9 * torch.randn(4, 8),
        torch.randn(4, 8) / 3,
        torch.randn(12, 32),
        torch.randn(12),
    )
    state = {f"base_model.base.{name}": value for name, value in base.state_dict().items()} | {
        "net_vlad.conv.weight": assign[..., None, None],
        "net_vlad.centroids": centres,
        "pca_layer.weight": pca[..., None, None],
        "pca_layer.bias": bias,
    }
    content = {"state_dict": {f"module.{name}": value for name, value in state.items()}} if wrapped else state
    torch.save(content, path := tmp_path / "vgg16_netvlad.PTH", _use_new_zipfile_serialization=wrapped)

    local = normalize(base(IMAGE - torch.tensor([123.68, 116.779, 103.939])[:, None, None])[0].flatten(1).T)
    vlad = ((local @ assign.T).softmax(1)[..., None] * (local[:, None] - centres)).sum(0)
    expected = normalize(linear(normalize(normalize(vlad).flatten(), dim=0), pca, bias), dim=0)
    assert described(path) == pytest.approx(expected.numpy(), abs=1e-4)


@torch.no_grad()
@pytest.mark.parametrize("whitening", ["layer", "learned afterwards"])
def test_gem(tmp_path, whitening):
    base, matrix, shift = weights.resnet(), torch.randn(40, 40), torch.randn(40) / 9
    state = {f"features.{name}": value for name, value in base.state_dict().items()} | {
        "pool.p": torch.tensor([2.6])
    }
    meta = {"architecture": "resnet50", "mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.25], "regional": False}
    if whitening == "layer":
        state |= {"whiten.weight": matrix, "whiten.bias": -matrix @ shift}
    else:
        meta["Lw"] = {
            "retrieval-SfM-120k": {"ss": {"m": shift.double().numpy()[:, None], "P": matrix.numpy()}}
        }
    torch.save({"meta": meta, "state_dict": state}, path := tmp_path / "gem.pth")

    mean, std = (torch.tensor(meta[name])[:, None, None] for name in ("mean", "std"))
    pooled = base((IMAGE / 255 - mean) / std)[0].clamp(min=1e-6).pow(2.6).mean((1, 2)) ** (1 / 2.6)
    expected = normalize(matrix @ (normalize(pooled, dim=0) - shift), dim=0)
    assert described(path) == pytest.approx(expected.numpy(), abs=1e-4)


def test_code_in_a_checkpoint_is_refused_and_not_run(tmp_path):
    class Touches:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"state_dict": Touches()}, path := tmp_path / "model.pth")
    with pytest.raises(PanolocError, match=r"model.pth: .*holds code"):
        find_descriptor(str(path))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pth", {"fc.weight": torch.zeros(1)}, "neither SFRS's"),
        ("a.pth", {"net_vlad.centroids": torch.zeros(2, 2)}, "lacks"),
        ("a.pth", b"<html>Sign in</html>", "no checkpoint"),
        ("a.safetensors", b"", "did not write it"),
        ("a.bin", b"", "none of dinov2-with-registers-small"),
    ],
)
def test_other_files_are_named(tmp_path, name, content, message):
    path = tmp_path / name
    path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    with pytest.raises(PanolocError, match=f"{name}.*{message}"):
        find_descriptor(str(path))
