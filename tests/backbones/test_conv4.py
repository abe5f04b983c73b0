import pytest
import torch
from torch import nn

from fewshot.backbones import Conv4, TunedConv4, first_block, winograd
from fewshot.errors import InputError


def pair(dtype, **options):
    torch.manual_seed(0)
    plain, tuned = Conv4(**options).to(dtype), TunedConv4(**options).to(dtype)
    for block in plain.blocks:  # gains of both signs, under which pooling before BatchNorm would be wrong
        nn.init.normal_(block.norm.weight)
        nn.init.normal_(block.norm.bias, std=0.3)
    tuned.load_state_dict(plain.state_dict())
    return plain, tuned


def relative_error(found, expected):
    return ((found.double() - expected).norm() / expected.double().norm()).item()


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(winograd, "TILES_PER_THREAD", 20)
    monkeypatch.setattr(first_block, "PIXELS_PER_THREAD", 3000)


def test_it_is_the_papers_network_whose_biases_cancel():
    ours = Conv4(dim=32).double()
    blocks = [
        nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2))
        for a, b in [(3, 64), (64, 64), (64, 64), (64, 32)]
    ]
    paper = nn.Sequential(*blocks, nn.MaxPool2d(5), nn.Flatten()).double()
    for theirs, block in zip(blocks, ours.blocks, strict=True):
        theirs[0].weight = block.conv.weight
    images = torch.randn(3, 3, 84, 84, dtype=torch.float64)
    torch.testing.assert_close(ours(images), paper(images))


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("shape", [(84, 84), (37, 50), (16, 17), (190, 180)])
def test_tuned_agrees_in_outputs_gradients_and_running_statistics(shape):
    plain, tuned = pair(torch.float64, dim=10, width=6)
    for _ in range(2):
        images = torch.randn(5, 3, *shape, dtype=torch.float64) + 1
        images[:, :, :6] = -2  # flat padding, where pooling meets ties
        direction = torch.randn(5, 10, dtype=torch.float64)
        outputs = [network(images) for network in (plain, tuned)]
        torch.testing.assert_close(*outputs)
        for output in outputs:
            output.backward(direction)
    torch.testing.assert_close(tuned.state_dict(), plain.state_dict())
    torch.testing.assert_close([p.grad for p in tuned.parameters()], [p.grad for p in plain.parameters()])
    torch.testing.assert_close(tuned.eval()(images), plain.eval()(images))


@pytest.mark.parametrize(("contrast", "brightness"), [(1, 0), (0.05, 2.5)])
def test_in_float32_it_stays_near_the_exact_result(contrast, brightness):
    exact, _ = pair(torch.float64)
    tuned = TunedConv4()
    tuned.load_state_dict(exact.state_dict())
    images = torch.randn(6, 3, 84, 84) * contrast + brightness
    assert relative_error(tuned(images), exact(images.double())) < 2e-5
    assert relative_error(tuned.blocks[0].norm.running_var, exact.blocks[0].norm.running_var) < 1e-6


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("seed", range(12))
def test_winograd_is_a_convolution_at_any_shape(seed):
    torch.manual_seed(seed)
    count, inputs, outputs, height, width = torch.randint(1, 14, (5,)).tolist()
    images = torch.randn(count, inputs, height, width, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(outputs, inputs, 3, 3, dtype=torch.float64, requires_grad=True)
    ours, theirs = winograd.winograd_conv(images, weight), nn.functional.conv2d(images, weight, padding=1)
    direction = torch.randn_like(theirs)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y, (images, weight), direction) for y in (ours, theirs)))


def test_gradients_reach_images_that_ask_for_them():
    images = torch.randn(3, 3, 20, 20, dtype=torch.float64, requires_grad=True)
    gradients = [torch.autograd.grad(net(images).square().sum(), images) for net in pair(torch.float64, dim=4, width=4)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(("pooling", "dim"), [("max", 64), ("mean", 64), ("flatten", 1600)])
def test_feature_sizes(pooling, dim):
    plain, tuned = pair(torch.float32, dim=64, width=4, pooling=pooling)
    images = torch.randn(2, 3, 84, 84)
    assert tuned(images).shape == (2, dim) == (2, tuned.dim)
    torch.testing.assert_close(tuned(images), plain(images), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("options", [{"dim": 0}, {"dim": 1.5}, {"pooling": "sum"}, {"image_size": 8}])
def test_bad_settings_are_named(options):
    with pytest.raises(InputError, match=f"backbone.{next(iter(options))}"):
        Conv4(**options)
