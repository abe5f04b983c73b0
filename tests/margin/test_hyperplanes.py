import math

import pytest
import torch

from benchmarks.margin_paper.sets import separable_sets
from fewshot.errors import InputError
from fewshot.margin import bisector, hinge_loss, logistic_loss, margin, signed_distance, square_loss
from fewshot.margin.hyperplanes import inner, normalize
from fewshot.margin.losses import LOSSES, loss_slope, loss_value


@pytest.mark.parametrize("k", [-1.0, -0.05, -7.0])
def test_signed_distance_is_the_distance_to_the_nearest_point_of_the_hyperplane(k):
    s, b = math.sqrt(-k), 0.7
    points = separable_sets(1, 20, 2, 0.1)[0][0]
    t = torch.linspace(-6, 6, 200_001, dtype=torch.float64)
    geodesic = torch.stack([math.sinh(b) * t.cosh(), t.sinh(), math.cosh(b) * t.cosh()], -1)
    nearest = (points[:, 2:] * geodesic[:, 2] - points[:, :2] @ geodesic[:, :2].T).amin(-1).acosh() / s
    w = 3 * torch.tensor([[math.cosh(b), 0, math.sinh(b)]], dtype=torch.float64)
    distances = signed_distance(points / s, w, k=k)[0]
    torch.testing.assert_close(distances.abs(), nearest, atol=1e-6, rtol=0)
    assert torch.equal(distances > 0, points[:, 0] / points[:, 2] > math.tanh(b))
    torch.testing.assert_close(signed_distance(-points / s, w, k=k)[0], -distances)


def test_margin_is_batched_and_skips_sign_zero():
    points, signs, w = separable_sets(4, 30, 5, 0.3)
    assert margin(points / 2, signs, w, k=-4) == pytest.approx(torch.full((4, 1), 0.15))
    assert (margin(points, signs * (torch.arange(30) > 1), w) > 0.3).all()
    assert (margin(points, -signs, w) < 0).all()


def test_the_bisector_is_halfway():
    points = separable_sets(1, 2, 4, 0.3)[0][0]
    half = (-inner(points[0], points[1])).acosh().item() / 2
    assert signed_distance(points, bisector(points[:1], points[1:]))[0].tolist() == pytest.approx([half, -half])


def test_any_vector_normalises_to_a_hyperplane():
    w = normalize(torch.tensor([[0, 0, 0], [0, 0, 1], [1, 0, 1], [1, 1, -5], [3, 4, 3]], dtype=torch.float64))
    assert inner(w, w) == pytest.approx(torch.ones(5, 1), abs=1e-5)
    assert w[-1].tolist() == pytest.approx([0.75, 1, 0.75])


def test_losses_have_the_papers_values():
    z = torch.tensor([-2.0, 0.0, 1.0, 3.0], dtype=torch.float64)
    gaps = [math.asinh(1) + math.asinh(2), math.asinh(1), 0, 0]
    assert hinge_loss(z).tolist() == pytest.approx(gaps)
    assert square_loss(z).tolist() == pytest.approx([gap**2 / 2 for gap in gaps])
    for bound, r in ((5.0, 5), (None, 3)):
        expected = [math.log(1 + math.exp(-math.asinh(value / (2 * r)))) for value in z.tolist()]
        assert logistic_loss(z, bound).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("loss", LOSSES)
def test_slopes_match_autograd(loss):
    z = torch.linspace(-9.05, 9, 50, dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(loss_slope(loss, z, 2.0), -torch.autograd.grad(loss_value(loss, z, 2.0).sum(), z)[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y, w: margin(x, y, w, k=1.0), "negative"),
        (lambda x, y, w: margin(x, y, w, k=-2.0), "not on the hyperboloid"),
        (lambda x, y, w: margin(x * torch.nan, y, w), "NaN"),
        (lambda x, y, w: margin(x, 2 * y, w), "Signs must be"),
        (lambda x, y, w: margin(x, y[..., 1:], w), "shape"),
        (lambda x, y, w: margin(x, y, w[..., 1:]), "shape"),
        (lambda x, y, w: margin(x, y, x[:, :1]), "misses the hyperboloid"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call(*separable_sets(1, 6, 2, 0.3))
