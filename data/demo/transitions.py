"""Clips for VTG's four tasks."""

import math
from collections.abc import Callable
from random import Random

import torch

from ...models.egoin.plan import Plan, Step
from .canvas import COLOURS, SHAPES, Canvas, Point, Script, between, mix, tint

BACKDROPS = [(0.1, 0.1, 0.14), (0.25, 0.27, 0.3), (0.88, 0.87, 0.82)]
TEXTURES: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "plain": lambda x, y: torch.zeros_like(x + y),
    "striped": lambda x, y: torch.cos(y * 0.42).add(0 * x).mul(2).clamp(0, 1),
    "barred": lambda x, y: torch.cos(x * 0.42).add(0 * y).mul(2).clamp(0, 1),
}
GROUNDS = {
    "meadow": (0.2, 0.6, 0.2),
    "desert": (0.85, 0.65, 0.3),
    "sea": (0.1, 0.3, 0.65),
    "snow": (0.9, 0.93, 1.0),
}
HILLS = {"meadow": 4.0, "desert": 2.0, "sea": 0.0, "snow": 8.0}
HOURS = {  # the sky, the sun or moon, and how much light reaches the ground
    "noon": ((0.45, 0.72, 0.98), (1.0, 0.95, 0.4), 1.0),
    "dusk": ((0.9, 0.45, 0.3), (1.0, 0.85, 0.5), 0.7),
    "night": ((0.04, 0.05, 0.2), (0.92, 0.92, 0.95), 0.4),
}


def _script(
    paint: Callable[[Canvas], None],
    first: str,
    last: str,
    caption: str,
    combination: str,
    seconds: float = 3.0,
) -> Script:
    plan = Plan((Step(caption, 0, 1),), caption, (), first, last)
    return Script(paint, first, last, caption, plan, combination, seconds)


def _place(random: Random, margin: float) -> Point:
    return random.uniform(margin, 64 - margin), random.uniform(margin, 64 - margin)


def morph(random: Random) -> Script:
    """One shape becomes another, while it drifts and changes size."""
    shapes, colours = random.sample(list(SHAPES), 2), random.choices(list(COLOURS), k=2)
    start, end, backdrop = _place(random, 19), _place(random, 19), random.choice(BACKDROPS)
    small, large = random.uniform(12, 17), random.uniform(12, 17)

    def paint(canvas: Canvas) -> None:
        canvas.fill(backdrop)
        centre, radius = between(start, end, canvas.time), mix(small, large, canvas.time)
        before, after = (canvas.shape(shape, centre, radius) for shape in shapes)
        colour = tint(COLOURS[colours[0]], COLOURS[colours[1]], canvas.time)
        canvas.draw(torch.lerp(before, after, canvas.time), colour, subject=True)

    first, last = (f"a {colour} {shape}" for colour, shape in zip(colours, shapes, strict=True))
    return _script(paint, first, last, f"{first} turns into {last}", f"{first} {shapes[1]}")


def blend(random: Random) -> Script:
    """One object takes on another colour and texture, while it drifts."""
    shape, colours = random.choice(["circle", "square", "diamond"]), random.sample(list(COLOURS), 2)
    textures, backdrop = random.sample(list(TEXTURES), 2), random.choice(BACKDROPS)
    start, end, radius = _place(random, 20), _place(random, 20), random.uniform(15, 19)

    def paint(canvas: Canvas) -> None:
        canvas.fill(backdrop)
        x, y = between(start, end, canvas.time)
        before, after = (TEXTURES[texture](canvas.x - x, canvas.y - y) for texture in textures)
        shade = 1 - 0.6 * torch.lerp(before, after, canvas.time)[..., None]
        colour = shade * tint(COLOURS[colours[0]], COLOURS[colours[1]], canvas.time)
        canvas.draw(canvas.shape(shape, (x, y), radius), colour, subject=True)

    first, last = (f"a {texture} {colour} {shape}" for texture, colour in zip(textures, colours, strict=True))
    return _script(paint, first, last, f"{first} turns into {last}", f"{shape} {colours}")


def motion(random: Random) -> Script:
    """An object crosses the picture by one of two routes, which only the caption tells apart."""
    shape, colour = random.choice(["circle", "square", "diamond", "triangle"]), random.choice(list(COLOURS))
    route, backdrop = random.choice(["up", "down"]), random.choice(BACKDROPS)
    sides = [(random.uniform(left, left + 8), random.uniform(27, 37)) for left in (10, 46)]
    start, end = random.sample(sides, 2)
    # A briefer clip has a flatter arc, which gives the model's frame-rate input its meaning.
    radius, seconds = random.uniform(8, 10), random.choice([3.0, 3.0, 3.0, 1.5, 0.75])

    def paint(canvas: Canvas) -> None:
        canvas.fill(backdrop)
        x, y = between(start, end, canvas.time)
        arc = torch.sin(math.pi * canvas.time) * seconds * (-6 if route == "up" else 6)
        canvas.draw(canvas.shape(shape, (x, y + arc), radius), COLOURS[colour], subject=True)

    thing = f"a {colour} {shape}"
    return _script(paint, thing, thing, f"{thing} arcs {route}", f"{thing} {route}", seconds)


def scene(random: Random) -> Script:
    """One landscape becomes another: the land shifts, the light changes and the sun crosses the sky."""
    places, hours = random.sample(list(GROUNDS), 2), random.sample(list(HOURS), 2)
    horizons = [random.uniform(32, 50) for _ in range(2)]
    start, end = ((random.uniform(9, 55), random.uniform(9, 20)) for _ in range(2))
    phase = random.uniform(0, 2 * math.pi)
    (sky, sun, light), (later_sky, later_sun, later_light) = (HOURS[hour] for hour in hours)

    def paint(canvas: Canvas) -> None:
        time = canvas.time
        canvas.fill(tint(sky, later_sky, time))
        canvas.draw(canvas.shape("circle", between(start, end, time), 7), tint(sun, later_sun, time), True)
        hills = mix(HILLS[places[0]], HILLS[places[1]], time) * torch.sin(canvas.x * 0.13 + phase)
        ground = tint(GROUNDS[places[0]], GROUNDS[places[1]], time) * (light + (later_light - light) * time)[..., None]
        canvas.draw(mix(horizons[0], horizons[1], time) + hills - canvas.y, ground)

    first, last = (f"the {place} at {hour}" for place, hour in zip(places, hours, strict=True))
    return _script(paint, first, last, f"{first} turns into {last}", f"{first} {last}")
