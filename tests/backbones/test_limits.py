import pytest
import torch

from fewshot.backbones import Conv4, ResNet12, Timm, Torchvision, TunedConv4
from fewshot.errors import InputError


@pytest.mark.parametrize(
    ("backbone", "settings", "words"),
    [
        (Conv4, {"dim": 10**9}, "backbone.dim must be at most 16,384"),
        (TunedConv4, {"width": 10**6}, "backbone.width must be at most 2,048"),
        (Conv4, {"image_size": 10**5}, "backbone.image_size must be at most 1,024"),
        (Conv4, {"dim": 16_384, "width": 2048}, "Lower backbone.dim or backbone.width"),
        (Conv4, {"width": 2048, "image_size": 1024}, "Lower backbone.width or backbone.image_size"),
        (Conv4, {"dim": 16_384, "image_size": 1024}, "Lower backbone.dim or backbone.image_size"),
        (Conv4, {"dim": 1024, "image_size": 1024, "pooling": "flatten"}, "flattened feature would hold 4,194,304"),
        (Conv4, {"width": [64, 96]}, "one number, or three"),
        (Conv4, {"width": [64, 96, 0]}, "backbone.width must be a whole number"),
        (Conv4, {"width": [1, 2048, 1], "image_size": 1024}, "Lower backbone.width or backbone.image_size"),
        (Conv4, {"width": 2048, "average_sizes": [1024]}, "largest inner map"),
        (Conv4, {"average_sizes": 64}, "must list up to 16 sides"),
        (Conv4, {"average_sizes": [8]}, "Each of backbone.average_sizes"),
        (ResNet12, {"average_sizes": [64], "pooling": "flatten"}, "cannot be averaged over sizes"),
        (Conv4, {"pooled_blocks": 5}, "backbone.pooled_blocks"),
        (ResNet12, {"widths": [64, 160, 320, 10**6]}, "backbone.widths must be at most 2,048"),
        (ResNet12, {"widths": 64}, "four numbers"),
        (ResNet12, {"widths": [2048] * 4, "image_size": 1024}, "Lower backbone.widths or backbone.image_size"),
        (ResNet12, {"drop_rate": 1}, "backbone.drop_rate"),
        (Timm, {"dim": 10**9}, "backbone.dim must be at most"),
        (Torchvision, {"image_size": 10**5}, "backbone.image_size must be at most"),
    ],
)
def test_absurd_sizes_are_refused(backbone, settings, words):
    with pytest.raises(InputError, match=words):
        backbone(**settings)


def test_conv4_can_keep_a_larger_map():
    plain, tuned = (kind(dim=6, width=4, pooling="flatten", pooled_blocks=2) for kind in (Conv4, TunedConv4))
    tuned.load_state_dict(plain.state_dict())
    images = torch.randn(2, 3, 84, 84)
    assert plain.feature_map(images).shape == (2, 6, 21, 21)
    assert plain.dim == 6 * 21 * 21
    torch.testing.assert_close(tuned(images), plain(images), atol=1e-4, rtol=1e-4)
