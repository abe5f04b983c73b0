import math

import pytest
import torch
from torch import nn
from torch.optim.lr_scheduler import OneCycleLR

from fewshot.errors import InputError
from fewshot.training.muon import Muon, orthogonalised


@pytest.mark.parametrize("shape", [(64, 27), (16, 144), (1, 9), (20, 20)])
def test_orthogonalising_applies_the_quintic_to_the_singular_values(shape):
    matrix = torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    left, values, right = torch.linalg.svd(matrix / matrix.norm(), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    torch.testing.assert_close(orthogonalised(matrix), left * values @ right)
    assert not orthogonalised(0 * matrix).any()


def test_a_dead_filter_brings_no_subnormal_numbers_into_the_products():
    matrix = torch.eye(4, 9)
    matrix[0] = 1e-42
    assert not orthogonalised(matrix)[0].any()


@pytest.mark.parametrize("shape", [(32, 3, 3, 3), (16, 16, 3, 3)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_filters_move_as_under_pytorchs_muon(shape, layout):
    torch.manual_seed(0)
    start = torch.randn(shape) / 10
    filters, matrix = nn.Parameter(start.clone(memory_format=layout)), nn.Parameter(start.flatten(1).clone())
    ours = Muon([filters], lr=0.01, weight_decay=1.5, filter_lr_scale=3)
    theirs = torch.optim.Muon([matrix], lr=0.03, weight_decay=0.5, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for _ in range(8):
        matrix.grad = torch.randn_like(matrix)
        filters.grad = matrix.grad.reshape(shape).clone(memory_format=layout)
        ours.step()
        theirs.step()
    assert (filters.flatten(1) - matrix).norm() < 0.02 * (matrix - start.flatten(1)).norm()  # theirs is in bfloat16


def test_other_parameters_move_exactly_as_under_adamw_with_no_decay_of_vectors():
    def trained(kind):
        torch.manual_seed(0)
        layer, unused = nn.Linear(5, 3), nn.Parameter(torch.ones(2))
        vectors = {"params": [layer.bias, unused]} | ({} if kind is Muon else {"weight_decay": 0})
        optimizer = kind([{"params": [layer.weight]}, vectors], lr=0.1, weight_decay=0.3)
        scheduler = OneCycleLR(optimizer, 0.1, total_steps=10)

        def closure():
            optimizer.zero_grad()
            layer(torch.randn(4, 5)).square().sum().backward()

        for _ in range(10):
            optimizer.step(closure)
            scheduler.step()
        return [*layer.parameters(), unused]

    torch.testing.assert_close(trained(Muon), trained(torch.optim.AdamW), rtol=0, atol=0)


def test_a_step_reads_nothing_back_from_the_device():
    layer = nn.Conv2d(3, 4, 3, device="meta")
    layer(torch.empty(1, 3, 5, 5, device="meta")).sum().backward()
    optimizer = Muon(layer.parameters())
    optimizer.step()
    assert optimizer.state[layer.weight]["velocity"].is_meta
    assert optimizer.state[layer.bias]["exp_avg"].is_meta


@pytest.mark.parametrize(
    "options",
    [{"lr": -1}, {"lr": "fast"}, {"weight_decay": math.nan}, {"filter_lr_scale": None}, {"filter_momentum": 1}],
)
def test_bad_settings_are_named(options):
    with pytest.raises(InputError, match=f"optimizer.{next(iter(options))}"):
        Muon([torch.zeros(1)], **options)
