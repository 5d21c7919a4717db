import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from panoloc_core import PanolocError
from panoloc_core.inputs.masks import category_named, pair_files, read_depth_m, read_mask
from panoloc_core.labels import UNKNOWN, Category, depth_bins, pack_labels, unpack_labels

C = Category


def save(path, row, kind=np.uint8, mode=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(np.array([row], kind))
    (image.convert(mode) if mode else image).save(path)
    return path


@pytest.mark.parametrize("mode", [None, "P", "RGB"])
@pytest.mark.parametrize(
    ("scheme", "numbers"),
    [
        ("camvid", (7, 0, 6, 10, 5, 8, 4, 11)),
        ("cityscapes", (11, 23, 20, 25, 22, 33, 7, 1)),
        ("cvrg-pano", (2, 5, 3, 6, 4, 7, 1, 0)),
        ("panoloc", (0, 1, 2, 3, 4, 5, 6, 255)),
    ],
)
def test_each_scheme_gives_the_seven_categories(tmp_path, scheme, numbers, mode):
    assert read_mask(save(tmp_path / "a.png", numbers, mode=mode), scheme).tolist() == [[*C, UNKNOWN]]


def test_camvids_own_colours(tmp_path):
    path = save(tmp_path / "a.png", [(128, 0, 0), (128, 128, 128), (64, 64, 0), (128, 64, 128), (0, 0, 0)])
    assert read_mask(path, "camvid").tolist() == [[C.CONSTRUCTION, C.SKY, C.PERSON, C.FLAT, UNKNOWN]]
    Image.open(path).quantize().save(tmp_path / "indexed.png")
    assert np.array_equal(read_mask(tmp_path / "indexed.png", "camvid"), read_mask(path, "camvid"))
    with pytest.raises(PanolocError, match=r"a.png: a cityscapes mask holds a class number"):
        read_mask(path, "cityscapes")


@pytest.mark.parametrize(("scheme", "number"), [("panoloc", 9), ("camvid", 26), ("cityscapes", 255)])
def test_a_mask_of_another_scheme_is_refused(tmp_path, scheme, number):
    with pytest.raises(PanolocError, match=f"a.png: {number} is no class of {scheme}"):
        read_mask(save(tmp_path / "a.png", (1, number)), scheme)


def test_files_are_paired_as_data_sets_name_them(tmp_path):
    for name in ("ulm/u_1_leftImg8bit.png", "B.JPG", "c.jpg"):
        save(tmp_path / "images" / name, (1, 2))
    wanted = ["b_L.png", "c-mask.png", "ulm/u_1_gtFine_labelIds.png"]
    for name in (*wanted, "c-depth.png", "ulm/u_1_gtFine_color.png", "ulm/u_1_gtFine_instanceIds.png"):
        save(tmp_path / "masks" / name, (1, 2))
    pairs = pair_files(tmp_path / "images", tmp_path / "masks", "mask")
    assert [one.truth for one in pairs] == [tmp_path / "masks" / name for name in wanted]
    save(tmp_path / "images/lonely.jpg", (1, 2))
    with pytest.raises(PanolocError, match=r"lonely.jpg: .* no other file of that name"):
        pair_files(tmp_path / "images", tmp_path / "masks", "mask")


def test_images_and_masks_may_share_a_folder(tmp_path):
    for name in ("a.jpg", "a.png", "a_l.jpg", "a_l_mask.png", "x_rgb.png", "x_mask.png"):
        save(tmp_path / name, (1, 2))
    found = {one.image.name: one.truth.name for one in pair_files(tmp_path, tmp_path, "mask")}
    assert found == {"a.jpg": "a.png", "a_l.jpg": "a_l_mask.png", "x_rgb.png": "x_mask.png"}


def test_depth_images(tmp_path):
    for path in (
        save(tmp_path / "a.png", (0, 250), np.uint16),
        save(tmp_path / "a.tif", (0, 2.5), np.float32),
    ):
        assert read_depth_m(path, 0.01)[0] == pytest.approx([np.nan, 2.5], nan_ok=True)
    with pytest.raises(PanolocError, match="16 or 32 bits"):
        read_depth_m(save(tmp_path / "b.png", (0, 250)), 0.01)


def test_other_models_names():
    names = ("traffic light", "Traffic Sign (Front)", "vehicle-car", "bed")
    assert list(map(category_named, names)) == [C.OBJECT, C.OBJECT, C.VEHICLE, UNKNOWN]


@given(st.lists(st.tuples(st.sampled_from([*C, UNKNOWN]), st.floats(width=32)), min_size=1))
def test_labels_survive_packing(pixels):
    mask, depth_m = np.array([one for one, _ in pixels], np.uint8), np.array([one for _, one in pixels])
    bins = depth_bins(depth_m)
    assert np.array_equal(unpack_labels(pack_labels(mask, bins)), (mask, bins))
    assert ((bins == UNKNOWN) == np.isnan(depth_m)).all()
    assert (np.diff(bins[np.argsort(depth_m)].astype(int)) >= 0).all()
