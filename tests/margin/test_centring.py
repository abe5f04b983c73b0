import mpmath
import pytest
import torch

from fewshot.geometry import Hyperboloid
from fewshot.margin.centring import centre_on, find_centre, uncentre
from fewshot.margin.hyperplanes import normalize, products

SPACE = Hyperboloid(-1.0)


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def test_centring_is_an_isometry_that_uncentre_undoes():
    polar = SPACE.embed(noise(3, 10, 4) + 1)
    centre = find_centre(polar)
    moved = centre_on(polar, centre)
    before, after = SPACE.coordinates(polar), moved.rays * moved.log_time.exp()
    torch.testing.assert_close(products(after, after), products(before, before))
    assert moved.klein.mean(-2).norm(dim=-1).max() < 0.1
    w = normalize(noise(3, 2, 5) * torch.tensor([1, 1, 1, 1, 0.1]))
    torch.testing.assert_close(products(uncentre(w, centre), before), products(w, after))


@pytest.mark.parametrize(("rho", "angle"), [(30, 1e-6), (40, 0.3), (1e4, 1e-3)])
def test_far_points_keep_their_digits(rho, angle):
    angles = angle * noise(6)
    polar = torch.stack([angles.cos(), angles.sin(), rho + noise(6).flip(0)], -1)
    centre = find_centre(polar)
    moved = centre_on(polar, centre)
    with mpmath.workdps(60):
        middle, heading = mpmath.mpf(centre[0, 2].item()), mpmath.atan2(centre[0, 1].item(), centre[0, 0].item())
        for (x, y, r), log_time in zip(polar.tolist(), moved.log_time, strict=True):
            cosine = mpmath.cos(mpmath.atan2(y, x) - heading)
            time = mpmath.cosh(r) * mpmath.cosh(middle) - mpmath.sinh(r) * mpmath.sinh(middle) * cosine
            assert log_time.item() == pytest.approx(float(mpmath.log(time)), abs=1e-7)
    assert moved.spread > 0.5


def test_one_far_point_does_not_drag_the_centre():
    features = noise(20, 8)
    features[0] *= 20
    assert find_centre(SPACE.embed(features))[0, -1] < 1
