import pytest
import torch

from lm.training.artifacts import estimate_sufficient_seconds
from lm.training.loop import run_training_loop


class FakeRecipe:
    """Has one weight, which each step increments. A step takes one second on the fake clock."""

    def __init__(self, steps, best_step, loss_tolerance=0):
        self.model = torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
        self.model.weight.zero_()
        self.loss_tolerance = loss_tolerance
        self.steps = steps
        self.best_step = best_step
        self.schedule = []

    def train_step(self, progress):
        self.model.weight += 1
        self.schedule.append(progress)

    def validate(self):
        return 100 + abs(self.model.weight.item() - self.best_step)

    def run_loop(self, seconds, **options):
        self.reports = []
        return run_training_loop(
            self, seconds, self.reports.append, clock=lambda: len(self.schedule), **options
        )


def test_early_stopping_restores_best_weights():
    recipe = FakeRecipe(steps=200, best_step=40)
    assert recipe.run_loop(seconds=9999).steps == 40 and len(recipe.schedule) < 150
    assert recipe.model.weight.item() == 40 and recipe.schedule[-1] > 0.95


def test_schedule_completes_within_time_or_step_limit():
    for steps, seconds in (9999, 100), (100, 9999):
        recipe = FakeRecipe(steps, best_step=9999)
        assert recipe.run_loop(seconds).steps == recipe.model.weight.item() == 100
        assert recipe.schedule == sorted(recipe.schedule) and 0.98 < recipe.schedule[-1] < 1
        assert recipe.reports[24].seconds_left == 75


def test_loss_within_tolerance_keeps_later_weights():
    recipe = FakeRecipe(steps=200, best_step=40, loss_tolerance=0.25)
    assert recipe.run_loop(seconds=9999).loss == 120
    assert recipe.model.weight.item() == 60


def test_zero_time_budget_runs_one_step():
    assert FakeRecipe(steps=50, best_step=9).run_loop(seconds=0).steps == 1


def test_zero_time_budget_runs_no_optional_step():
    recipe = FakeRecipe(steps=50, best_step=9)
    result = recipe.run_loop(seconds=0, is_optional=True)
    assert (result.steps, result.curve, recipe.schedule) == (0, [(0, 109)], [])


@pytest.mark.parametrize(
    ("steps", "seconds", "is_pretrained", "is_data_complete", "expected"),
    [
        (500, 5, True, True, 1.5 * (10 + 30)),
        (500, 0, True, True, 1.5 * (10 + 30 * 4)),
        (5, 99, True, False, 1.5 * (10 + 30)),  # the data was cut to fit the time
        (5, 99, True, True, None),
        (500, 20, True, False, None),
        (5000, 20, False, True, 1.5 * (10 + 1500)),
        (5000, 400, False, True, None),
        (200, 100, False, True, None),
    ],
)
def test_sufficient_time_is_estimated_only_for_undertrained_runs(
    steps, seconds, is_pretrained, is_data_complete, expected
):
    result = FakeRecipe(steps, best_step=9999).run_loop(seconds, is_optional=is_pretrained)
    estimate = estimate_sufficient_seconds(
        result, is_pretrained, is_data_complete, overhead_seconds=10, estimated_step_seconds=4
    )
    assert estimate == expected


def test_undertrained_run_reports_required_seconds():
    assert FakeRecipe(steps=5000, best_step=9999).run_loop(seconds=100).required_seconds == 5000
    assert FakeRecipe(steps=500, best_step=9999).run_loop(seconds=100).required_seconds == 500
    assert FakeRecipe(steps=300, best_step=9999).run_loop(seconds=100).required_seconds is None
    assert (
        FakeRecipe(steps=5000, best_step=10).run_loop(seconds=100).required_seconds is None
    )  # the loss had plateaued
