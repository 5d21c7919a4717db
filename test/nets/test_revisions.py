"""Revisions of hub models, in a cache that is laid out as the hub's client does it."""

import json

import pytest
import torch
import transformers
from huggingface_hub import constants
from PIL import Image

from panoloc_core import BuildConfig, PanolocError
from panoloc_core.nets.catalog import find_descriptor, write_descriptor
from panoloc_core.nets.weights import FILES, find_weights
from panoloc_core.train.labelling import segment

OLD, NEW = "a" * 40, "b" * 40


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.delenv("PANOLOC_WEIGHTS", raising=False)

    def make(repository, revision, commit):
        root = tmp_path / "hub" / f"models--{repository.replace('/', '--')}"
        (reference := root / "refs" / revision).parent.mkdir(parents=True, exist_ok=True)
        reference.write_text(commit)
        (folder := root / "snapshots" / commit).mkdir(parents=True)
        return folder

    return make


def test_a_backbones_revision_is_recorded_as_its_commit_and_changes_its_cache_key(snapshot, tmp_path):
    for seed, (revision, commit) in enumerate((("main", NEW), ("V1", OLD))):
        torch.manual_seed(seed)
        settings = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
        transformers.Dinov2Model(settings).save_pretrained(snapshot("facebook/dinov2-base", revision, commit))
    usual, old = find_descriptor("dinov2-base"), find_descriptor("facebook/DINOv2-base@V1")
    assert (usual.name, old.name) == ("dinov2-base", f"dinov2-base@{OLD}")
    assert old.network.digest != usual.network.digest
    write_descriptor(trained := tmp_path / "trained.safetensors", old, {}, None)
    assert find_descriptor(str(trained)).network.digest == old.network.digest
    for name, cause in (("dinov2-base@v2", "cannot download"), ("dinov2-base@", "a branch, a tag")):
        with pytest.raises(PanolocError, match=cause):
            find_descriptor(name)


def test_a_segmenter_from_a_pull_request_is_named_in_its_masks(snapshot, tmp_path):
    settings = transformers.SegformerConfig(
        depths=[1] * 4, hidden_sizes=[8] * 4, num_attention_heads=[1] * 4, id2label={0: "road", 1: "sky"}
    )
    folder = snapshot("owner/model", "refs/pr/3", OLD)
    transformers.SegformerForSemanticSegmentation(settings).save_pretrained(folder)
    processor = {"image_processor_type": "SegformerImageProcessor", "size": {"height": 56, "width": 56}}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    (images := tmp_path / "images").mkdir()
    Image.new("RGB", (64, 64)).save(images / "a.jpg")
    segment(images, tmp_path / "masks", False, None, BuildConfig(segmenter="owner/model@refs/pr/3"))
    with Image.open(tmp_path / "masks/a.png") as mask:
        assert mask.info["segmenter"] == f"owner/model@{OLD}"


def test_a_folder_of_weights_serves_only_its_own_revision(snapshot, tmp_path, monkeypatch):
    monkeypatch.setenv("PANOLOC_WEIGHTS", str(tmp_path))
    for name in ("model", "model@v1"):
        (tmp_path / name).mkdir()
        for file in FILES:
            (tmp_path / name / file).touch()
    assert find_weights("owner/model@v1") == tmp_path / "model@v1"
    with pytest.raises(PanolocError, match="named model@v2"):
        find_weights("owner/model@v2")
