"""The training loop: timing, validation and the best weights. A `Recipe` implements the steps."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor, nn

from lm.errors import MessageKey
from lm.schema import TrainingProgress

TRAINING_STAGE = MessageKey("training")
MAX_VALIDATIONS = 20
PATIENCE = 5  # consecutive validations that are worse than the best
# After that, the rest of the schedule runs this much faster. Stopping immediately would lose the
# gain from learning rate decay.
SCHEDULE_SPEEDUP = 4
MAX_VALIDATION_TIME_FRACTION = 0.04
REPORT_INTERVAL_SECONDS = 0.25
UNDERTRAINED_STEP_FRACTION = 0.25  # of `Recipe.steps`


class Recipe(Protocol):
    @property
    def model(self) -> nn.Module:
        """A module that contains all trainable parameters."""

    @property
    def steps(self) -> int:
        """The number of steps to run if there is no time limit."""

    @property
    def loss_tolerance(self) -> float:
        """The relative difference in held-out loss that counts as sampling noise."""

    def train_step(self, progress: float, /) -> None:
        """Run one step on the next batch. `progress` is the position in the schedule, 0 to 1."""

    def validate(self) -> float:
        """Return the held-out loss."""


@dataclass(frozen=True)
class TrainingResult:
    steps: int  # the step at which the best weights were saved
    loss: float  # of the best weights
    curve: list[tuple[int, float]]  # (step, held-out loss)
    step_count: int  # the number of steps that were run
    step_seconds: float | None  # the mean duration of a step; None if `step_count` is 0
    validation_seconds: float  # the duration of one validation
    has_converged: bool  # ended by `Recipe.steps` or by early stopping, not by the time limit
    # The estimated duration of all steps, if time ran out before UNDERTRAINED_STEP_FRACTION.
    required_seconds: float | None = None


def run_training_loop(
    recipe: Recipe,
    seconds: float,
    on_progress: Callable[[TrainingProgress], None],
    clock: Callable[[], float] = time.monotonic,
    is_optional: bool = False,
) -> TrainingResult:
    """Train until `recipe.steps`, `seconds` or early stopping, then restore the best weights.

    The schedule follows the larger of step progress and time progress, so a slow or busy machine
    still finishes on time with a decayed learning rate. At least one step is run, unless
    `is_optional` is true and the initial and final validation would use up `seconds`.
    """
    start_time = last_report_time = clock()
    best = _BestWeightsTracker(recipe)
    curve = [(0, best.run_validation(0))]
    validation_seconds = clock() - start_time
    if is_optional and seconds <= 2 * validation_seconds:
        return TrainingResult(
            steps=0,
            loss=best.loss,
            curve=curve,
            step_count=0,
            step_seconds=None,
            validation_seconds=validation_seconds,
            has_converged=False,
        )
    seconds = max(seconds - validation_seconds, 1e-9)  # reserves time for the final validation
    affordable_count = int(MAX_VALIDATION_TIME_FRACTION * seconds / max(validation_seconds, 1e-9))
    validation_count = max(1, min(MAX_VALIDATIONS, affordable_count))
    step = 0
    progress = stepping_seconds = 0.0
    plateau_start = 1.0  # the value of `budget_used` at which PATIENCE was exceeded
    while progress < 1:
        step += 1
        step_start_time = clock()
        recipe.train_step(max(progress, (step - 0.5) / recipe.steps))
        now = clock()
        stepping_seconds += now - step_start_time
        budget_used = max(step / recipe.steps, (now - start_time) / seconds)
        previous_progress = progress
        speedup_gain = (SCHEDULE_SPEEDUP - 1) * max(0, budget_used - plateau_start)
        progress = min(1, budget_used + speedup_gain)
        if int(progress * validation_count) > int(previous_progress * validation_count):
            curve.append((step, best.run_validation(step)))
            if best.regression_count >= PATIENCE:
                plateau_start = min(plateau_start, budget_used)
        if now - last_report_time >= REPORT_INTERVAL_SECONDS:
            last_report_time = now
            remaining = (now - start_time) * (1 - progress) / progress
            on_progress(
                TrainingProgress(
                    TRAINING_STAGE, progress, seconds_left=remaining, loss=curve[-1][1]
                )
            )
    recipe.model.load_state_dict(best.weights)
    elapsed_seconds = clock() - start_time
    required_seconds = None
    if step < UNDERTRAINED_STEP_FRACTION * recipe.steps and plateau_start == 1:
        required_seconds = elapsed_seconds * recipe.steps / step
    return TrainingResult(
        steps=best.step,
        loss=best.loss,
        curve=curve,
        step_count=step,
        step_seconds=stepping_seconds / step,
        validation_seconds=validation_seconds,
        has_converged=step >= recipe.steps or plateau_start < 1,
        required_seconds=required_seconds,
    )


class _BestWeightsTracker:
    """Keeps the latest weights whose loss is within the recipe's tolerance of the lowest loss."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._min_loss = math.inf
        self.regression_count = 0

    def run_validation(self, step: int) -> float:
        """Return the held-out loss, and copy the weights if they are the best so far."""
        loss = self._recipe.validate()
        self.regression_count += 1
        if loss <= self._min_loss * (1 + self._recipe.loss_tolerance):
            self._min_loss = min(self._min_loss, loss)
            self.loss = loss
            self.step = step
            self.regression_count = 0
            self.weights: dict[str, Tensor] = {}  # frees the previous copy before making the next
            state = self._recipe.model.state_dict()
            self.weights = {name: tensor.to("cpu", copy=True) for name, tensor in state.items()}
        return loss
