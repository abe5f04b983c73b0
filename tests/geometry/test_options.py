import math
from functools import partial

import pytest
import torch

from fewshot.errors import InputError
from fewshot.geometry import Euclidean, Hyperboloid, PoincareBall, Sphere

FEATURES = torch.tensor([[0.0, 0.0], [0.6, 0.8], [3.0, -4.0], [-60.0, 80.0]], dtype=torch.float64)


def norms(geometry):
    return geometry.coordinates(geometry.embed(FEATURES)).norm(dim=-1).tolist()


def test_clamp():
    ball = PoincareBall(-0.25, boundary_eps=0.01)
    assert norms(ball) == pytest.approx([0, 2 * math.tanh(0.5), 2 * math.tanh(2.5), 1.98], rel=1e-12)
    assert ball.at_clamp(FEATURES).tolist() == [False, False, False, True]
    assert not PoincareBall(-0.25, boundary_eps=None).at_clamp(FEATURES).any()


@pytest.mark.parametrize(("model", "stretch"), [(PoincareBall, 2), (Hyperboloid, 1)])
def test_clip(model, stretch):
    geometry = model(-0.25, clip=2)
    distances = geometry.origin_distance(geometry.embed(FEATURES))
    assert distances.tolist() == pytest.approx([0, stretch, 2 * stretch, 2 * stretch])
    assert geometry.at_clamp(FEATURES).tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("geometry", "radius", "clamped"),
    [
        (Euclidean(radius=3), 3, False),
        (Sphere(0.25), 2, False),
        (PoincareBall(-0.25, radius=1.5), 1.5, False),
        (PoincareBall(-0.25, fixed_radius=True), 1.998, True),
    ],
)
def test_fixed_radius(geometry, radius, clamped):
    assert norms(geometry) == pytest.approx([0, radius, radius, radius], rel=1e-12)
    assert geometry.at_clamp(FEATURES).tolist() == [False, clamped, clamped, clamped]


def test_riemannian_gradient_rescales_by_the_inverse_metric():
    features = FEATURES[1:].clone().requires_grad_()
    plain, rescaled = (
        ball.coordinates(ball.embed(features))
        for ball in (PoincareBall(-0.25, riemannian_gradient=on) for on in (0, 1))
    )
    assert torch.equal(plain, rescaled)
    factor = (1 - 0.25 * plain.square().sum(-1, keepdim=True)) ** 2 / 4
    expected, actual = (torch.autograd.grad(x.sum(), features)[0] for x in (plain, rescaled))
    torch.testing.assert_close(actual, factor * expected, rtol=1e-9, atol=0)


@pytest.mark.parametrize(("model", "k"), [(Sphere, 0.3), (PoincareBall, -0.3), (Hyperboloid, -0.3)])
def test_learnt_curvature(model, k):
    def total(geometry):
        points = geometry.embed(FEATURES[1:])
        return geometry.pairwise_distance(points, geometry.midpoint(points, torch.ones(1, 3))).sum()

    learnt = model(k, learn_curvature=True).double()
    assert learnt.k == k
    assert not model(k).state_dict()
    total(learnt).backward()
    slope = (total(model(k * math.exp(1e-5))) - total(model(k * math.exp(-1e-5)))) / 2e-5
    assert learnt.log_curvature.grad.item() == pytest.approx(slope.item(), rel=1e-5)
    torch.optim.SGD(learnt.parameters(), lr=0.1).step()
    assert 0 < learnt.k / k != 1
    torch.testing.assert_close(total(learnt), total(model(learnt.k)))


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        (partial(PoincareBall, 0.05), "geometry.k=-0.05"),
        (partial(PoincareBall, math.nan), "geometry.k=-0.05"),
        (partial(PoincareBall, "-0,05"), "geometry.k=-0.05"),
        (partial(Hyperboloid, 0), "negative curvature"),
        (partial(Sphere, -2), "geometry.k=2"),
        (partial(PoincareBall, -0.25, radius=2), "outside the ball.*geometry.radius=1.8"),
        (partial(PoincareBall, -1, boundary_eps=0), "geometry.boundary_eps=1e-3"),
        (partial(PoincareBall, -1, boundary_eps=None, fixed_radius=True), "geometry.radius=0.9"),
        (partial(Hyperboloid, -1, clip=-1), "geometry.clip=null"),
        (partial(Euclidean, radius=0), "geometry.radius=null"),
        (partial(PoincareBall(-1).from_coordinates, FEATURES), "inside the ball"),
    ],
)
def test_bad_input_names_the_fix(build, advice):
    with pytest.raises(InputError, match=advice):
        build()
