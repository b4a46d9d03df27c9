"""One clip, scored and drawn beside a cross-fade."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from PIL import Image
from torch import Tensor

from ..clips.fit import cover, flatten
from ..errors import InbetweenError, finite
from .cases import Case, Words, scoring_size
from .filmstrip import PAPER, filmstrip
from .methods import CROSS_FADE, fitted
from .metrics import change, score
from .networks import Networks
from .plot import change_plot
from .results import describe
from .run import with_truth
from .tables import as_picture, cells
from .variants import PLAIN


@dataclass(frozen=True)
class Review:
    results: dict[str, Any]
    filmstrip: Image.Image
    plot: Image.Image
    sheet: Image.Image
    """The filmstrip, the plot and the scores in one picture."""


def review(
    clip: Tensor,
    metrics: Sequence[str],
    networks: Networks,
    truth: Tensor | None = None,
    plain: Tensor | None = None,
    caption: str = "",
) -> Review:
    """The given images are taken to be the ends of the true clip, or else of `clip`."""
    if len(clip) < 3:
        raise InbetweenError(f"The clip has {len(clip)} frames. Give all of its frames: 3 or more.")
    clip = cover(_rgb(clip, "The clip"), scoring_size(clip))
    case = Case("clip", PLAIN, clip[[0, -1]], len(clip), Words(caption.strip()))
    if truth is not None:
        truth = fitted(_rgb(truth, "The true clip"), case, "The true clip")
        case = replace(case, ends=truth[[0, -1]], truth=truth)
    clips = {"clip": clip}
    if plain is not None:
        clips[PLAIN] = fitted(_rgb(plain, "The plain clip"), case, "The plain clip")
    clips[CROSS_FADE.name] = CROSS_FADE.make(case)

    scores, shown = score(clips, case, metrics, networks), with_truth(case, clips)
    about = {name: describe(name, networks, name in scores["clip"]) for name in metrics}
    curves = {name: change(each) for name, each in shown.items()}
    absent = [each["label"] for each in about.values() if "unavailable" in each]
    remarks = [f"Unavailable: {', '.join(absent)}. The scores output says why."] if absent else []
    table = as_picture(cells(scores, {name: about[name]["label"] for name in scores["clip"]}), remarks)
    frames = filmstrip(shown)
    plot = change_plot(curves, min(max(frames.width, 560), 1200))
    results = {"metrics": about, "scores": scores, "change": curves}
    return Review(results, frames, plot, _stacked([frames, plot, table]))


def _rgb(clip: Tensor, name: str) -> Tensor:
    return finite(flatten(clip.float().cpu()), name).clamp(0, 1)


def _stacked(pictures: Sequence[Image.Image]) -> Image.Image:
    size = max(each.width for each in pictures), sum(each.height for each in pictures)
    sheet, top = Image.new("RGB", size, PAPER), 0
    for picture in pictures:
        sheet.paste(picture, (0, top))
        top += picture.height
    return sheet
