"""Clips of a hand at a table, seen from above, with a box, a ball and a block.

The hand starts and ends at rest, so the end frames never show the order of the steps, nor when each happened.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from random import Random

import torch

from ...models.egoin.plan import Plan, Step
from .canvas import COLOURS, SIDE, Canvas, Number, Point, Script, between, mix

State = dict[str, Number]
"""Each part from 0 to 1: the lid shut to open, the ball inside to outside, the block far to near."""

STEPS = {  # the part that a step takes hold of, and where it leaves it
    "the hand opens the box": ("lid", 1),
    "the hand closes the box": ("lid", 0),
    "the hand takes out the ball": ("ball", 1),
    "the hand puts in the ball": ("ball", 0),
    "the hand pushes the block": ("block", 1),
    "the hand touches the box": ("lid", None),
    "the hand touches the block": ("block", None),
}
TABLES = [(0.32, 0.22, 0.16), (0.3, 0.33, 0.38), (0.2, 0.3, 0.27)]
REST = (36.0, 7.0)


@dataclass(frozen=True)
class Table:
    colour: tuple[float, float, float]
    box: str
    block: str
    mirrored: bool

    def grip(self, part: str, state: State) -> Point:
        """Where the hand holds a part."""
        ends = {"lid": ((25, 50), (8, 50)), "ball": ((18, 42), (13, 14)), "block": ((52, 19), (52, 42))}
        return between(*ends[part], state[part])

    def paint(self, canvas: Canvas, state: State, hand: Point | None) -> None:
        if self.mirrored:
            canvas.x = SIDE - canvas.x
        canvas.fill(self.colour)
        canvas.draw(canvas.box((17, 48), 14, 12), COLOURS[self.box], subject=True)
        canvas.draw(canvas.box((17, 48), 11.5, 9.5), (0.03, 0.03, 0.03), subject=True)
        ball = between((18, 48), (13, 20), state["ball"])
        canvas.draw(canvas.shape("circle", ball, 6.5), (0.97, 0.97, 0.97), subject=True)
        half = mix(14, 2.5, state["lid"])
        canvas.draw(canvas.box((3 + half, 48), half, 12), COLOURS[self.box], subject=True)
        canvas.draw(canvas.box((52, mix(29, 52, state["block"])), 7.5, 7.5), COLOURS[self.block], subject=True)
        if hand is not None:
            x, y = hand
            palm = torch.minimum(canvas.shape("circle", hand, 5.5), canvas.box((x, y - 6), 3, 5))
            thumb = canvas.shape("circle", (x - 5, y + 1), 2.2)
            canvas.draw(torch.minimum(palm, thumb), (0.98, 0.72, 0.58))


@dataclass(frozen=True)
class Action:
    table: Table
    start: State
    steps: tuple[Step, ...]

    def __call__(self, canvas: Canvas) -> None:
        """In each step the hand reaches for its part, moves it, and lets go."""
        state, hand = dict(self.start), between(REST, REST, canvas.time)
        for step in self.steps:
            part, goal = STEPS[step.text]
            phase = (canvas.time - step.start) / (step.end - step.start)
            if goal is not None:
                state[part] = mix(state[part], goal, ((phase - 0.25) / 0.55).clamp(0, 1))
            hand = between(hand, self.table.grip(part, state), (phase / 0.25).clamp(0, 1))
        self.table.paint(canvas, state, between(hand, REST, ((phase - 0.8) / 0.2).clamp(0, 1)))

    def script(self) -> Script:
        end = self.start
        for step in self.steps:
            end = _after(end, step.text)
        first, last = self._describe(self.start), self._describe(end)
        caption = ", then ".join(step.text for step in self.steps)
        objects = tuple(dict.fromkeys(step.text.split()[-1] for step in self.steps))
        plan = Plan(self.steps, caption, objects, first, last)
        return Script(self, first, last, caption, plan, f"{self.table.box} {self.table.block} {objects}")

    def _describe(self, state: State) -> str:
        ball = "a ball beside it" if state["ball"] else "a ball in it"
        box = f"an open {self.table.box} box" if state["lid"] else f"a closed {self.table.box} box"
        return f"{box} with {ball}, and a {'near' if state['block'] else 'far'} {self.table.block} block"


def _after(state: State, text: str) -> State:
    part, goal = STEPS[text]
    return state if goal is None else {**state, part: goal}


def _possible(state: State) -> list[str]:
    changes = {text: part for text, (part, goal) in STEPS.items() if goal is not None and goal != state[part]}
    return [text for text, part in changes.items() if part != "ball" or state["lid"]]


def timed(texts: Sequence[str], lengths: Sequence[float]) -> tuple[Step, ...]:
    edges = [round(edge / sum(lengths), 2) for edge in accumulate(lengths, initial=0)]
    return tuple(Step(text, *span) for text, span in zip(texts, pairwise(edges), strict=True))


def _setting(random: Random) -> tuple[Table, State]:
    box, block = random.sample(list(COLOURS), 2)
    table = Table(random.choice(TABLES), box, block, random.random() < 0.5)
    return table, {"lid": random.randrange(2), "ball": random.randrange(2), "block": 0}


def open_order(random: Random) -> Script:
    """Two steps that lead to the same last frame in either order."""
    table, start = _setting(random)
    push = "the hand pushes the block"
    texts = random.sample([push, random.choice([text for text in _possible(start) if text != push])], 2)
    share = random.uniform(0.3, 0.7)
    return Action(table, start, timed(texts, [share, 1 - share])).script()


def action(random: Random) -> Script:
    kind = random.random()
    if kind < 0.5:
        return open_order(random)
    table, start = _setting(random)
    if kind < 0.7:
        texts = [random.choice([text for text, (_, goal) in STEPS.items() if goal is None])]
    else:
        texts, state = [], start
        for _ in range(random.choice([1, 1, 2, 3, 4])):
            texts.append(random.choice(_possible(state)))
            state = _after(state, texts[-1])
    return Action(table, start, timed(texts, [random.uniform(1, 1.6) for _ in texts])).script()
