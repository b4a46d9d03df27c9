"""The training loop that every objective shares.

Example n of a run depends only on the seed and n, and brings its own noise. So a resumed run, and a run on
several processes, see the same batches as an unbroken run on one.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from random import Random
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.optim import Optimizer
from tqdm import tqdm

from ..errors import InbetweenError, finite
from ..files import atomic

Example = dict[str, Any]


class Objective(nn.Module):
    """Its parameters that require a gradient are what a run trains and saves."""

    def example(self, random: Random) -> Example:
        """One example, without a batch axis. All that is random about it comes from `random`."""
        raise NotImplementedError

    def forward(self, batch: Example) -> dict[str, Tensor]:
        """Named losses, which are summed."""
        raise NotImplementedError

    def optimizers(self, rate: float) -> Sequence[Optimizer]:
        raise NotImplementedError


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch: int
    """Examples per step, over all processes."""
    rate: float
    seed: int = 0
    warmup: float = 0.02
    decay: float = 0.0
    """The shares of the run over which the rate rises from zero, and falls to it."""

    def share(self, step: int) -> float:
        rising = (step + 1) / max(1, self.warmup * self.steps)
        return min(1, rising, (self.steps - step) / max(1, self.decay * self.steps))


def train(
    objective: Objective,
    recipe: Recipe,
    accelerator: Accelerator,
    state_file: Path,
    micro_batch: int | None = None,
    save_every: int = 250,
    on_save: Callable[[int], None] | None = None,
) -> None:
    """Runs the recipe, going on from `state_file` if an earlier run left one."""
    if recipe.batch % accelerator.num_processes:
        raise InbetweenError(f"Give a batch that the {accelerator.num_processes} processes can share evenly.")
    objective.to(accelerator.device)
    trained = {name: value for name, value in objective.named_parameters() if value.requires_grad}
    optimizers = objective.optimizers(recipe.rate)
    groups = [group for optimizer in optimizers for group in optimizer.param_groups]
    rates = [group["lr"] for group in groups]
    done = _resume(state_file, recipe, objective, optimizers) if state_file.exists() else 0
    groups = [group for optimizer in optimizers for group in optimizer.param_groups]
    model, *optimizers = accelerator.prepare(objective, *optimizers)

    mine = range(accelerator.process_index, recipe.batch, accelerator.num_processes)
    size = micro_batch or len(mine)
    slices = [mine[start : start + size] for start in range(0, len(mine), size)]
    quiet = not accelerator.is_main_process
    bar = tqdm(range(done, recipe.steps), state_file.stem, recipe.steps, initial=done, disable=quiet)
    for step in bar:
        torch.manual_seed(Random(f"{recipe.seed}/{step}/process {accelerator.process_index}").getrandbits(63))
        totals: dict[str, float] = {}
        for slots in slices:
            examples = [objective.example(Random(f"{recipe.seed}/{step}/{slot}")) for slot in slots]
            batch = {key: _stack([each[key] for each in examples], accelerator.device) for key in examples[0]}
            with nullcontext() if slots is slices[-1] else accelerator.no_sync(model):
                losses = {name: loss * len(slots) / len(mine) for name, loss in model(batch).items()}
                accelerator.backward(finite(torch.stack([*losses.values()]).sum(), f"Training step {step + 1}"))
            totals = {name: totals.get(name, 0) + loss.item() for name, loss in losses.items()}
        accelerator.clip_grad_norm_(trained.values(), 1.0)
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate * recipe.share(step)
        for optimizer in optimizers:
            optimizer.step()
        objective.zero_grad()
        bar.set_postfix(totals, refresh=False)
        accelerator.log({f"{state_file.stem}/{name}": loss for name, loss in totals.items()}, step + 1)
        if not quiet and ((step + 1) % save_every == 0 or step + 1 == recipe.steps):
            state = {"step": step + 1, "recipe": asdict(recipe), "weights": trained}
            with atomic(state_file) as draft:
                torch.save(state | {"optimizers": [optimizer.state_dict() for optimizer in optimizers]}, draft)
            if on_save:
                on_save(step + 1)
    accelerator.wait_for_everyone()


def _stack(values: list[Any], device: torch.device) -> Any:
    return torch.stack(values).to(device) if isinstance(values[0], Tensor) else values


def _resume(path: Path, recipe: Recipe, objective: Objective, optimizers: Sequence[Optimizer]) -> int:
    state = torch.load(path, map_location="cpu", weights_only=True)
    if state["recipe"] != asdict(recipe):
        raise InbetweenError(
            f"{path.parent} holds a run with other settings ({state['recipe']}). "
            "Give the same settings to go on with it, or name another folder."
        )
    objective.load_state_dict(state["weights"], strict=False)
    for optimizer, saved in zip(optimizers, state["optimizers"], strict=True):
        optimizer.load_state_dict(saved)
    return state["step"]
