"""The segmenters, the depth head and the SimCLR encoders."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from safetensors.numpy import load_file

from panoloc_core import BuildConfig, Camera, Config, Localizer, PanolocError, build_map
from panoloc_core.config import SegmenterConfig, StepConfig
from panoloc_core.inputs.masks import read_mask
from panoloc_core.labels import PASSING, UNKNOWN, Category
from panoloc_core.nets.segmenters import find_encoders
from panoloc_core.nets.trained import SHIPPED, read_card
from panoloc_core.train import labelling, losses, simclr
from panoloc_core.train.labelling import segment
from panoloc_core.train.resume import Checkpoint
from panoloc_core.train.segmenter import DataSet, train_segmenter

from support import command, write_csv


def some(demo, name, count, folder):
    folder.mkdir()
    for path in sorted((demo / "town" / name).glob("*.jpg"))[:: 70 // count][:count]:
        shutil.copy(path, folder)
    return folder, demo / "town/truth" / name


@pytest.fixture
def frames(demo, tmp_path):
    return some(demo, "drive", 6, tmp_path / "frames")


def hub_folder(folder, model, processor):
    model.save_pretrained(folder)
    settings = {"image_processor_type": processor, "size": {"height": 56, "width": 56}}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder


def test_the_shipped_head_on_camvid(real_data, tmp_path):
    test = real_data / "camvid/test"
    accuracy = segment(test / "images", tmp_path, False, (test / "labels", "camvid"), BuildConfig())
    assert accuracy.ious().mean() > 0.65
    found = accuracy.confusions.sum(axis=0)
    masked = found[:, PASSING].sum(axis=1) / found.sum(axis=1)
    assert masked[Category.VEHICLE] > 0.8
    assert masked[[Category.CONSTRUCTION, Category.NATURE]].max() < 0.03


def test_what_is_trained_on_camvids_labels_stays_non_commercial(frames, tmp_path):
    first, tuned = (tmp_path / f"{name}.safetensors" for name in "ab")
    quick = ["train", "segmenter", "--images", frames[0], "--masks", frames[1], "--steps", 1, "--batch", 1]
    quick += ["--kind", "stdconv", "--width", 2, "--height", 64]
    command(*quick, "--labels", "camvid", "--out", first)
    command(*quick, "--init", first, "--licence", "Ours", "--out", tuned)
    assert read_card(tuned).licence.startswith("Ours; CC BY-NC 4.0, non-commercial")


def test_a_head_learns_and_resumes_to_the_same_file(frames, tmp_path, monkeypatch):
    sets, config = [DataSet(*frames, "panoloc", False)], SegmenterConfig(steps=24, crops=2, threads=1)
    train_segmenter(sets, whole := tmp_path / "whole.safetensors", config)
    accuracy = segment(
        frames[0], tmp_path / "masks", False, (frames[1], "panoloc"), BuildConfig(segmenter=str(whole))
    )
    assert accuracy.share_right() > 0.6
    assert read_mask(tmp_path / "masks/0000.png", "panoloc").shape == (360, 640)

    def save_and_stop(self, numbers, save=Checkpoint.save):
        if numbers[0] == 20:
            save(self, numbers)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("panoloc_core.train.loop._SAVE_EVERY_S", 0)
        patch.setattr(Checkpoint, "save", save_and_stop)
        train_segmenter(sets, tmp_path / "parts.safetensors", config)
    steps = []
    monkeypatch.setattr("panoloc_core.train.loop.track", lambda items, *_: steps.extend(items) or items)
    train_segmenter(sets, tmp_path / "parts.safetensors", config)
    assert steps == [20, 21, 22, 23]
    assert (tmp_path / "parts.safetensors").read_bytes() == whole.read_bytes()


def test_a_users_own_models_make_a_map_with_their_licence(demo, street, frames, tmp_path, few_views):
    images, truth = some(demo, "panoramas", 8, tmp_path / "panoramas")
    flat, equi, depth, encoder = (tmp_path / f"{name}.safetensors" for name in "abcd")
    unet = ["train", "segmenter", "--images", images, "--masks", truth, "--panoramas", "--height", 64]
    command(*unet, "--kind", "stdconv", "--width", 8, "--steps", 80, "--out", flat, "--licence", "Ours")
    command(*unet, "--kind", "equiconv", "--init", flat, "--steps", 20, "--out", equi)
    assert "60-90°" in command(
        "segment", images, "--panoramas", "--segmenter", equi, "--truth", truth, "--out", tmp_path / "m"
    )
    said = command("train", "depth", frames[0], "--depths", frames[1], "--unit", 0.01, "--out", depth)
    assert float(said.split()[-1]) < 1.4
    command("train", "simclr", "depth", frames[1], "--unit", 0.01, "--steps", 2, "--out", encoder)

    own = {"segmenter": str(equi), "depth_head": depth, "encoders": (encoder,)}
    built = build_map(street, tmp_path / "map", config=BuildConfig(**own))
    assert built.meta.licences == {"segmenter": "Ours", "semantic": "Apache-2.0"}
    true = np.asarray(Image.open(truth / "0003-mask.png").resize((144, 72), Image.NEAREST))[20:44]
    assert (built.database.labels(3)[0] == true).mean() > 0.6
    scene = (
        Localizer(built)
        .retriever.retrieve(np.asarray(Image.open(frames[0] / "0000.jpg")), Camera.from_hfov(90))
        .scene
    )
    assert {Category.FLAT, Category.CONSTRUCTION, UNKNOWN} <= set(scene.mask.ravel())


def test_without_a_segmenter_there_is_no_semantic_score(demo, cnn_maps):
    localizer = Localizer.open(cnn_maps["gem"])
    scores = localizer.localize(demo / "town/drive/0001.jpg", Camera.from_hfov(90)).scores
    assert list(scores) == ["similarity", "agreement", "depth", "fused"]
    assert "Licence of depth: Apache-2.0" in command("map", "info", cnn_maps["gem"])
    with pytest.raises(PanolocError, match="semantic_weight: the map was built without"):
        Localizer(localizer.map, Config(semantic_weight=0.2))


def test_panoramas_are_labelled_through_a_cubemap(demo, tmp_path):
    images, truth = some(demo, "panoramas", 1, tmp_path / "panoramas")
    accuracy = segment(images, tmp_path / "masks", True, (truth, "panoloc"), BuildConfig())
    assert min(accuracy.share_right(band) for band in range(4)) > 0.85

    labels = {0: "bed", 1: "traffic sign", 2: "pole"}
    settings = transformers.SegformerConfig(depths=[1] * 4, decoder_hidden_size=8, id2label=labels)
    model = transformers.SegformerForSemanticSegmentation(settings)
    model.decode_head.classifier.weight.data *= 0
    model.decode_head.classifier.bias.data = torch.tensor([0.5, 0, 0])  # two objects outweigh the bed
    folder = hub_folder(tmp_path / "segformer", model, "SegformerImageProcessor")
    segment(images, tmp_path / "masks", True, None, BuildConfig(segmenter=str(folder)))
    assert (read_mask(tmp_path / "masks/0000.png", "panoloc") == Category.OBJECT).all()


def test_a_cubemap_puts_no_sky_underfoot_and_no_road_overhead():
    scores = np.zeros((9, 1, 7))
    scores[..., [Category.SKY, Category.FLAT, Category.NATURE]] = 0.3, 0.3, 0.4
    found = labelling._upright(scores).argmax(axis=-1).ravel().tolist()
    assert found == [Category.SKY] * 3 + [Category.NATURE] * 3 + [Category.FLAT] * 3


def test_a_teacher_gives_depths(frames, tmp_path):
    sizes = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "image_size": 56}
    backbone = transformers.Dinov2Config(**sizes, out_indices=[1, 2, 3, 4], reshape_hidden_states=False)
    settings = transformers.DepthAnythingConfig(
        backbone_config=backbone, reassemble_hidden_size=16, depth_estimation_type="metric", max_depth=12
    )
    folder = hub_folder(
        tmp_path / "teacher", transformers.DepthAnythingForDepthEstimation(settings), "DPTImageProcessor"
    )
    command("train", "depth", frames[0], "--teacher", folder, "--out", out := tmp_path / "depth.safetensors")
    assert np.exp(load_file(out)["bias"]) == pytest.approx(6, rel=0.1)  # an untrained one says half its most


def test_equation_5_2():
    z = torch.nn.functional.normalize(torch.randn(6, 5, generator=torch.manual_seed(0)))
    powers = (z @ z.T / 0.07).double().exp()
    terms = [-(powers[i, (i + 3) % 6] / (powers[i].sum() - powers[i, i])).log() for i in range(6)]
    assert float(losses.nt_xent(z, 0.07)) == pytest.approx(float(sum(terms)) / 6, rel=1e-4)


def test_a_crop_keeps_at_least_six_tenths():
    rows, columns = np.mgrid[:128, :160].astype(np.uint8)
    shares = [
        np.prod(
            [
                np.ptp(simclr.augment(one, np.random.default_rng(seed), False)) / one.max()
                for one in (rows, columns)
            ]
        )
        for seed in range(100)
    ]
    assert 0.58 < min(shares) < 0.7 < 0.95 < max(shares)


def test_simclr_learns_and_the_thesis_preset_is_tuned_on_pairs(frames, tmp_path):
    def train(source, name, preset, **settings):
        out = tmp_path / f"{name}.safetensors"
        return simclr.train_simclr("semantic", [simclr.Source(source)], out, preset, StepConfig(**settings))

    assert train(frames[1], "slim", "slim", steps=12) < 0.8 * train(frames[1], "start", "slim", steps=1)
    pairs = [
        {"Image": frames[1] / f"000{n}-mask.png", "Pair": frames[1] / f"000{n + 1}-mask.png"} for n in (1, 5)
    ]
    train(table := write_csv(tmp_path / "pairs.csv", pairs), "resnet", "thesis", steps=1)
    train(table, "tuned", None, steps=1, init=tmp_path / "resnet.safetensors")
    encoder = find_encoders([tmp_path / "tuned.safetensors"], "default")["semantic"].network.source
    assert (encoder(torch.zeros(64, 80)).shape, encoder.project(torch.zeros(1, 64, 80)).shape) == (
        (1, 512),
        (1, 2048),
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train segmenter --images {0} --masks {1} --kind equiconv --out {out}", "panoramas alone"),
        ("train segmenter --images {0} --masks {1} --panoramas --out {out}", "0000.jpg: a whole panorama"),
        ("train segmenter --images {0} --masks {1} --labels ade --out {out}", "--labels takes"),
        ("train segmenter --images {0} --masks {1} --init {depth} --out {out}", "of kind depth, not head"),
        ("train depth {0} --out {out}", "either --depths or --teacher"),
        ("train depth {0} --depths {1} --unit 1 --out {out}", "is --unit right"),
        ("train simclr semantic {0} --out {out}", "no mask images"),
        ("train simclr depth {1} --out {out}", "is --unit right"),
        ("segment {0} --out {0}/masks", "left alone"),
    ],
)
def test_mistakes_are_named(frames, tmp_path, arguments, message):
    paths = {"out": tmp_path / "a.safetensors", "depth": SHIPPED / "depth.safetensors"}
    with pytest.raises(PanolocError, match=message):
        command(*(word.format(*frames, **paths) for word in arguments.split()))
