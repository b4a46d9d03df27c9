"""The training loop that every objective shares.

Example n of a run depends only on the seed and n, and brings its own noise. So a resumed run, and a run on
several processes, see the same batches as an unbroken run on one.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from pickle import UnpicklingError
from random import Random
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor, nn
from torch.optim import Optimizer
from tqdm import tqdm

from ..errors import InbetweenError
from ..files import atomic

Example = dict[str, Any]


class Objective(nn.Module):
    """Its parameters that require a gradient are what a run trains and saves."""

    one_at_a_time = False
    """Whether `forward` takes a single example, and not a stack of them. Gradients add up over the batch."""

    def example(self, number: int, random: Random) -> Example:
        """The run's `number`th example. All that is random about it comes from the arguments."""
        raise NotImplementedError

    def during(self, batch: Example) -> AbstractContextManager[Any]:
        """Lasts through the backward pass too, which may run parts of the forward one again."""
        return nullcontext()

    def forward(self, batch: Example) -> dict[str, Tensor]:
        """Named losses, which are summed."""
        raise NotImplementedError

    def optimizers(self, rate: float) -> Sequence[Optimizer]:
        return [torch.optim.AdamW([value for value in self.parameters() if value.requires_grad], rate)]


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


@dataclass
class Run:
    accelerator: Accelerator
    folder: Path
    save_every: int = 250
    previews: bool = False
    about: dict[str, Any] = field(default_factory=dict)
    """The model, the data and the options. A run is only resumed under the same."""

    def train(
        self, name: str, objective: Objective, recipe: Recipe, on_save: Callable[[int], None] | None = None
    ) -> None:
        """Runs the recipe, or the rest of it. `on_save` is called on one process, at each checkpoint and the end."""
        accelerator, path, about = self.accelerator, self.folder / f"{name}.pt", self.about | asdict(recipe)
        if recipe.batch < accelerator.num_processes:
            raise InbetweenError(f"Give a batch of at least one for each of the {accelerator.num_processes} processes.")
        objective.to(accelerator.device)
        trained = {key: value for key, value in objective.named_parameters() if value.requires_grad}
        optimizers = [accelerator.prepare(optimizer) for optimizer in objective.optimizers(recipe.rate)]
        rates = [[group["lr"] for group in optimizer.param_groups] for optimizer in optimizers]
        done = _resume(path, about, objective, optimizers) if path.exists() else 0

        main = accelerator.is_main_process
        if not accelerator.trackers:
            accelerator.init_trackers("curves")
        bar = tqdm(range(done, recipe.steps), name, recipe.steps, initial=done, disable=not main)
        for step in bar:
            losses = self._gradients(objective, list(trained.values()), recipe, step)
            for optimizer, own in zip(optimizers, rates, strict=True):
                for group, rate in zip(optimizer.param_groups, own, strict=True):
                    group["lr"] = rate * recipe.share(step)
                optimizer.step()
            objective.zero_grad()
            bar.set_postfix(losses, refresh=False)
            accelerator.log({f"{name}/{key}": loss for key, loss in losses.items()}, step + 1)
            if main and ((step + 1) % self.save_every == 0 or step + 1 == recipe.steps):
                state = {"step": step + 1, "about": about, "weights": trained}
                with atomic(path) as draft:
                    torch.save(state | {"states": [each.state_dict() for each in optimizers]}, draft)
                if on_save and step + 1 < recipe.steps:
                    on_save(step + 1)
        if on_save and main:
            on_save(recipe.steps)
        # No barrier here. Before torch 2.8, gloo can deadlock if its group is destroyed just after one.
        accelerator.free_memory()

    def _gradients(
        self, objective: Objective, trained: list[nn.Parameter], recipe: Recipe, step: int
    ) -> dict[str, float]:
        """Leaves the whole batch's clipped gradient on every process, and returns this process's mean losses."""
        accelerator, totals = self.accelerator, dict[str, float]()
        mine = range(accelerator.process_index, recipe.batch, accelerator.num_processes)
        for slots in [[slot] for slot in mine] if objective.one_at_a_time else [list(mine)]:
            torch.manual_seed(Random(f"{recipe.seed}/{step}/process {slots[0]}").getrandbits(63))
            examples = [
                objective.example(step * recipe.batch + slot, Random(f"{recipe.seed}/{step}/{slot}")) for slot in slots
            ]
            batch = examples[0]
            if not objective.one_at_a_time:
                batch = {key: torch.stack([each[key] for each in examples]).to(accelerator.device) for key in batch}
            with objective.during(batch):
                with accelerator.autocast():
                    losses = objective(batch)
                accelerator.backward(torch.stack([*losses.values()]).sum() * len(slots))
            for key, loss in losses.items():
                totals[key] = totals.get(key, 0) + loss.item() * len(slots) / len(mine)
        # Summed here and not by a wrapper, since an example may reach only some of the parameters. Divided only
        # now, in fp32, since a small share of a gradient would underflow on its way through an fp16 VLM.
        for value in trained:
            own = torch.zeros_like(value) if value.grad is None else value.grad
            value.grad = accelerator.reduce(own, "sum").div_(recipe.batch)
        if not accelerator.clip_grad_norm_(trained, 1.0).isfinite():
            raise InbetweenError(
                f"Training step {step + 1} gave NaN or infinite values, and the last checkpoint is kept. "
                "Start again in another folder with a lower --rate, or with --precision no."
            )
        return totals


def _resume(path: Path, about: dict[str, Any], objective: Objective, optimizers: Sequence[Optimizer]) -> int:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, EOFError, RuntimeError, UnpicklingError) as error:
        raise InbetweenError(f"{path} is cut off or damaged. Copy it again, or delete it to start anew.") from error
    if changed := [key for key in about if state["about"].get(key) != about[key]]:
        raise InbetweenError(
            f"{path.parent} holds a run whose {changed[0]} is {state['about'].get(changed[0])}, not "
            f"{about[changed[0]]}. Give the same settings to go on with it, or name another folder."
        )
    objective.load_state_dict(state["weights"], strict=False)
    for each, saved in zip(optimizers, state["states"], strict=True):
        each.load_state_dict(saved)
    return state["step"]
