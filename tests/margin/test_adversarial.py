import pytest
import torch

from benchmarks.margin_paper.sets import separable_sets
from fewshot.errors import InputError
from fewshot.margin import adversarial_examples, margin, signed_distance, solve_certification
from fewshot.margin.hyperplanes import inner


def problem(dim, k):
    """Points of both sheets, one of them the origin, and three hyperplanes an episode."""
    points, signs, w = separable_sets(3, 12, dim, 0.05)
    points[:, -1] = torch.eye(dim + 1)[-1]
    points[:, :4] *= -1
    return points / (-k) ** 0.5, signs.expand(3, 3, 12), w.transpose(0, 1).expand(3, 3, -1)


def margins(examples, signs, w, k):
    return signs * signed_distance(examples, w.unsqueeze(-2), k=k).squeeze(-2)


@pytest.mark.parametrize(("dim", "k", "budget"), [(2, -1.0, 0.5), (7, -0.05, 3.0), (3, -4.0, 0.1)])
def test_the_closed_form_spends_the_whole_budget_and_the_solver_agrees(dim, k, budget):
    points, signs, w = problem(dim, k)
    examples = adversarial_examples(points, signs, w, budget, k=k)
    before = signs * signed_distance(points, w, k=k)
    assert (k * inner(examples, points[:, None])).acosh() / (-k) ** 0.5 == pytest.approx(budget)
    torch.testing.assert_close(margins(examples, signs, w, k), before - budget, atol=1e-10, rtol=0)
    solved = solve_certification(points, signs, w, budget, k=k)
    torch.testing.assert_close(solved.examples, examples, atol=1e-5, rtol=1e-5)
    assert torch.equal(solved.flips, before <= budget)
    assert 0 < solved.flips.sum() < solved.flips.numel()


def test_a_guessed_time_is_kept_and_is_never_better():
    points, signs, w = problem(3, -1.0)
    time = points[:, None, :, -1].expand_as(signs)
    solved = solve_certification(points, signs, w, 0.5, time=time)
    assert solved.feasible.all()
    torch.testing.assert_close(solved.examples[..., -1], time)
    assert (-inner(solved.examples, points[:, None]) <= torch.tensor(0.5).cosh() + 1e-6).all()
    used = signs * signed_distance(points, w) - margins(solved.examples, signs, w, -1.0)
    assert used.min() > -1e-9
    assert used.max() < 0.5 + 1e-9
    assert used.median() < 0.45


def test_a_time_out_of_reach_has_no_solution():
    points, signs, w = problem(3, -1.0)
    solved = solve_certification(points, signs, w, 0.5, time=9 * points[:, None, :, -1].expand_as(signs))
    assert not solved.feasible.any()
    assert not solved.flips.any()


def test_the_best_hyperplane_keeps_its_margin_less_the_budget():
    points, signs, w = separable_sets(20, 30, 4, 1.0)
    other = separable_sets(20, 30, 4, 1.0, seed=1)[2]
    assert (margin(adversarial_examples(points, signs, other, 0.4)[:, 0], signs, w) >= 0.6 - 1e-12).all()


@pytest.mark.parametrize("budget", [-0.1, float("nan"), 1e3, "0.5"])
def test_bad_budgets_are_refused(budget):
    with pytest.raises(InputError, match="budget must be"):
        adversarial_examples(*separable_sets(1, 4, 2, 0.1), budget)
