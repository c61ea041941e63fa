"""The training loop: optimization, seeding, validation and checkpoints."""

import logging
import math
import time
from collections.abc import Callable

import numpy as np
import torch
from tqdm import tqdm

from tvdeploy.evaluation import Scores
from tvdeploy.runtime.errors import InputError, Parameter
from tvdeploy.runtime.progress import notify_observers

from .checkpoint import Checkpoint, TrainingState, copy_weights
from .training_module import TrainingModule

LOGGED_EPOCH_COUNT = 5
CHECKPOINT_INTERVAL_RATIO = 30  # To the time that saving takes, which limits that to 3% of a run.
logger = logging.getLogger(__name__)


def seed_epoch(seed: int, epoch: int) -> np.random.Generator:
    """Seed PyTorch and NumPy per epoch, so that a resumed run equals an uninterrupted one."""
    rng = np.random.default_rng([seed, epoch])
    torch.manual_seed(int(rng.integers(1 << 62)))
    return rng


def fit_network(
    module: TrainingModule,
    seed: int,
    checkpoint: Checkpoint,
    run_validation: Callable[[], Scores] | None,
) -> None:
    """Train to the last epoch. With validation, then restore the best epoch's weights."""
    network, schedule = module.network, module.schedule
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, weight_decay=schedule.weight_decay, fused=True)
    if checkpoint.has_state:
        state = checkpoint.restore_state(network, optimizer)
        logger.info("resuming after epoch %d", state.completed_epochs)
    else:
        state = TrainingState()
        module.initialize_weights()

    next_checkpoint_time = 0.0
    with tqdm(
        total=schedule.epoch_count * schedule.steps_per_epoch,
        initial=state.completed_epochs * schedule.steps_per_epoch,
        unit="step",
        disable=None,
        leave=False,
    ) as progress_bar:
        for epoch in range(state.completed_epochs + 1, schedule.epoch_count + 1):
            loss = _train_one_epoch(module, optimizer, seed, epoch, progress_bar.update)
            state.completed_epochs = epoch
            status = f"epoch {epoch}/{schedule.epoch_count}, loss {loss:.3f}"
            if run_validation:
                scores = run_validation()
                status += f", validation {scores.primary_metric} {scores.primary_score:.1f}"
                if scores.primary_score >= state.best_score:
                    state.best_epoch, state.best_score = epoch, scores.primary_score
                    state.best_weights = copy_weights(network)
            progress_bar.set_description(status)
            log_interval = math.ceil(schedule.epoch_count / LOGGED_EPOCH_COUNT)
            if progress_bar.disable and epoch % log_interval == 0:
                logger.info("%s", status)
            if (start_time := time.monotonic()) >= next_checkpoint_time:
                checkpoint.save_state(network, optimizer, state)
                save_seconds = time.monotonic() - start_time
                next_checkpoint_time = start_time + CHECKPOINT_INTERVAL_RATIO * save_seconds
    network.eval()
    if run_validation and state.best_weights:
        network.load_state_dict(state.best_weights)
        logger.info("kept epoch %d, validation score %.1f", state.best_epoch, state.best_score)


def _train_one_epoch(
    module: TrainingModule,
    optimizer: torch.optim.Optimizer,
    seed: int,
    epoch: int,
    on_step: Callable[[], object],
) -> float:
    """Return the mean loss, and leave the network in evaluation mode."""
    network, schedule = module.network.train(), module.schedule
    (group,), step_count = optimizer.param_groups, schedule.epoch_count * schedule.steps_per_epoch
    total_loss = torch.zeros((), device=network.device)
    losses = module.iterate_losses(seed_epoch(seed, epoch), epoch)
    for step, loss in enumerate(losses, (epoch - 1) * schedule.steps_per_epoch):
        group["lr"] = schedule.learning_rate * schedule.compute_multiplier(
            (step + 0.5) / step_count
        )
        optimizer.zero_grad()
        loss.backward()
        if schedule.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(group["params"], schedule.max_gradient_norm)
        optimizer.step()
        total_loss += loss.detach()
        on_step()
        notify_observers("step", (step + 1) / step_count)
    if not total_loss.isfinite():
        raise InputError(
            f"training diverged: the loss is {total_loss} at epoch {epoch} with learning_rate="
            f"{schedule.learning_rate:g}; pass a smaller one through ",
            Parameter("set"),
        )
    network.eval()
    return float(total_loss) / schedule.steps_per_epoch
