import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Proj

from panoloc_core.geometry.sphere import Extent
from panoloc_core.nets.catalog import Network
from panoloc_core.nets.equiconv import EquiConv, kernel_pixels
from panoloc_core.nets.unet import Unet
from panoloc_core.runtime.onnx import OnnxModel
from panoloc_core.train.export import exported


@given(st.integers(0, 31), st.integers(0, 63))
def test_the_taps_lie_where_projs_gnomonic_projection_puts_them(row, column):
    step = np.tan(np.pi / 32)
    plane = Proj(proj="gnom", R=1, lat_0=90 - (row + 0.5) * 180 / 32, lon_0=(column + 0.5) * 360 / 64 - 180)
    for tap, (x, y) in enumerate(kernel_pixels(32, 64)[:, row, column]):
        longitude, latitude = plane((tap % 3 - 1) * step, (1 - tap // 3) * step, inverse=True)
        assert y == pytest.approx((90 - latitude) * 32 / 180 - 0.5, abs=1e-5)
        assert (x - (longitude + 180) * 64 / 360 + 0.5 + 32) % 64 == pytest.approx(32, abs=1e-5)


def test_it_reads_a_smooth_sphere_across_the_seam_and_the_poles():
    """The kernel is a Laplacian. Of a direction's coordinate, that is the same small multiple everywhere."""
    rays = torch.tensor(Extent().rays(128, 64)).float().permute(2, 0, 1)[:, None]
    (layer := EquiConv(1, 1, 64)).weight.data = torch.tensor([[[[0.0, 1, 0], [1, -4, 1], [0, 1, 0]]]])
    assert (layer(rays) + 2 * (np.pi / 64) ** 2 * rays).abs().max() < 0.002
    assert torch.nn.functional.conv2d(rays, layer.weight, padding=1).abs().max() > 0.5


def test_at_the_equator_it_is_the_standard_convolution():
    images, layer = torch.rand(2, 3, 128, 256, generator=torch.manual_seed(0)), EquiConv(3, 4, 128)
    difference = (layer(images) - torch.nn.functional.conv2d(images, layer.weight, padding=1)).abs()
    assert difference[:, :, 63:65, 1:-1].max() < 0.002 < 0.1 < difference[:, :, 5].max()


def test_it_takes_a_standard_unets_weights_has_no_seam_and_exports():
    torch.manual_seed(0)
    standard, unet = Unet(4, 64, equiconv=False).eval(), Unet(4, 64, equiconv=True).eval()
    unet.load_state_dict(standard.state_dict())
    pixels = torch.randint(256, (64, 128, 3), dtype=torch.uint8)
    with torch.no_grad():
        misses = [(net(pixels.roll(48, 1)) - net(pixels).roll(48, 1)).abs().max() for net in (unet, standard)]
        assert misses[0] < 1e-4 < 1e-3 < misses[1]
        assert torch.equal(unet.flat()(pixels), standard(pixels))
        found = OnnxModel(exported(Network("unet", unet, (64, 128, 3)), "fp32"), 1)(pixels=pixels.numpy())
        assert found == pytest.approx(unet(pixels).numpy(), abs=1e-4)
