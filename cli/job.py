"""What `generate`, `batch` and `join` share: their options, and the request and the record that those make."""

from __future__ import annotations

import argparse
import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InbetweenError
from ..presets import (
    FITS,
    FRAMES,
    MAX_SEED,
    MAX_SEGMENT,
    MAX_STEPS,
    MOTION_RANGE,
    PACINGS,
    PRESETS,
    TASKS,
    Settings,
    settings_for,
)
from .model import add_model_options, open_pipeline
from .values import between, size
from .vlm_options import add_vlm_options, open_vlm

if TYPE_CHECKING:
    from torch import Tensor

    from ..pipeline import Pipeline
    from ..request import Request

TAG = "inbetween"
CHANGES = ("steps", "lora_steps", "inversion_steps", "eta", "guidance", "softness")
"""The options that override a preset."""
UNRECORDED = {"run", "output", "images", "videos", "source", "format", "overwrite"}
UNRECORDED |= {"device", "vlm_device", "no_cache", "compile", "cuda_graphs"}
"""Options that say where things are or how they run, and not what is made."""
parse_seconds, parse_motion = between(float, 0.001, MAX_SEGMENT), between(float, *MOTION_RANGE)


def add_job_options(parser: argparse.ArgumentParser, frame_rate: float | None = 8) -> None:
    """With no `frame_rate` of its own, the command makes a bridge between two videos."""
    add = parser.add_argument
    add("--task", choices=TASKS, default="plain", help="plain is the model alone, action is EgoIn, the rest are VTG")
    add("--prompt", action="append", default=[], metavar="TEXT", help="one per image, or once for the whole clip")
    add("--plan", type=Path, metavar="FILE", help="timed steps to follow; without it, action asks the VLM")
    add("--preset", choices=PRESETS, default="fast")
    length = parser.add_mutually_exclusive_group().add_argument
    each = "once for every segment, or once for each"
    frames = between(int, 2, MAX_SEGMENT)
    length("--frames", type=frames, action="append", metavar="N", help=f"with both ends; {each} (default: {FRAMES})")
    length("--seconds", type=parse_seconds, action="append", metavar="X", help=f"in place of --frames; {each}")
    default = frame_rate or "the first video's"
    add("--frame-rate", type=between(float, 1, 240), default=frame_rate, metavar="X", help=f"default: {default}")
    add("--size", type=size, metavar="WxH", help="of the output (default: the first picture's)")
    add("--fit", choices=FITS, default=FITS[0], help="for a picture of another shape (default: %(default)s)")
    add("--work-size", type=size, metavar="WxH", help="that the model works at (default: its own area)")
    add("--pacing", choices=PACINGS, default=PACINGS[0], help="off keeps the model's timing (default: %(default)s)")
    add("--motion", type=parse_motion, default=1.0, metavar="X", help="higher asks for more motion (default: 1)")
    add("--steps", type=between(int, 1, MAX_STEPS), metavar="N", help="default: the preset's")
    add("--lora-steps", type=between(int, 0, 10_000), metavar="N", help="for each image (default: the preset's)")
    add("--inversion-steps", type=between(int, 0, MAX_STEPS), metavar="N", help="default: the preset's")
    add("--eta", type=between(float, 0, 1), metavar="X", help="default: 1, and 0 for VTG's tasks")
    add("--guidance", type=between(float, 0, 30), metavar="X", help="default: the model's")
    add("--softness", type=between(float, 0, 4), metavar="X", help="how far a plan's steps overlap; 0 is not at all")
    add("--seed", type=between(int, 0, MAX_SEED), default=0, metavar="N")
    add("--weights", type=Path, action="append", default=[], metavar="FILE", help="from `train vtg` or `train egoin`")
    add("--no-cache", action="store_true", help="keep no encodings, plans, LoRAs or inversions on disk")
    add("--compile", action="store_true", help="compile the model; meant for long runs on a GPU")
    add("--cuda-graphs", action="store_true", help="compile it, and replay its blocks as CUDA graphs")
    if frame_rate:
        add("--segment-prompt", action="append", metavar="TEXT", help="what happens in a segment; once for each")
        add("--loop", action="store_true", help="return from the last image to the first")
        add("--raw", action="store_true", help="the decoded frames, with no exact ends, colour repair or pacing")
    parser.set_defaults(segment_prompt=[], loop=False, raw=False)
    add_model_options(parser)
    add_vlm_options(parser)


@dataclass(frozen=True)
class Job:
    args: argparse.Namespace
    sources: Sequence[Path]
    """The pictures or videos."""

    @property
    def settings(self) -> Settings:
        return settings_for(self.args.task, self.args.preset, **{name: getattr(self.args, name) for name in CHANGES})

    def check_output(self, path: Path) -> None:
        from ..clips.write import check_destination

        check_destination(path, self.args.frame_rate or 1)
        if any(source.resolve() == path.resolve() for source in self.sources):
            raise InbetweenError(f"{path} is one of the inputs. Name another file for the output.")
        if path.is_file() and path.stat().st_size and asked_of(path) is None:
            raise InbetweenError(f"{path} is there, and is no clip of ours. Move it, or name another file.")

    def request(self, images: Sequence[Tensor] | None = None, frames: int | None = None) -> Request:
        from ..clips.read import read_image
        from ..models.egoin import transition_conditioning
        from ..models.egoin.plan_text import read_plan
        from ..models.vtg import rotation
        from ..models.weights_file import Weights
        from ..request import Request, lengths_for

        args = self.args
        loaded = [Weights.load(path, rotation.KIND, transition_conditioning.KIND) for path in args.weights]
        trained = {weights.kind: weights for weights in loaded}
        if len(trained) < len(loaded):
            raise InbetweenError("Two of the --weights are of one kind. Give at most one of each.")
        if rotation.KIND in trained and not self.settings.backward_share:
            raise InbetweenError(f"--task {args.task} has no backward pass. Choose one of VTG's for these weights.")
        if args.softness is not None and transition_conditioning.KIND in trained:
            raise InbetweenError("A trained conditioning module has a softness of its own. Leave out --softness.")
        lengths = args.seconds or args.frames or [FRAMES]
        if len(lengths) == 1:
            lengths = lengths * (len(self.sources) - 1 + args.loop)
        request = Request(
            images or [*map(read_image, self.sources)],
            args.prompt,
            frames or (lengths_for(lengths, args.frame_rate, args.loop) if args.seconds else lengths),
            args.seed,
            args.size,
            args.work_size,
            args.loop,
            args.raw,
            conditioning=trained.get(transition_conditioning.KIND),
            backward=trained.get(rotation.KIND),
            segment_prompts=args.segment_prompt,
            fit=args.fit,
            pacing=args.pacing,
            motion=args.motion,
        )
        if args.plan:
            request = replace(request, plan=read_plan(args.plan, request.timeline))
        if self.needs_vlm(request):
            request.require_plannable()
        return request

    def needs_vlm(self, request: Request) -> bool:
        return bool(request.conditioning or (self.args.task == "action" and not request.plan))

    def with_plan(self, request: Request) -> Request:
        from ..memory import Memory
        from ..pipeline import planned

        if not self.needs_vlm(request):
            return request
        args = self.args

        def ask() -> tuple[Any, Any]:
            with open_vlm(args) as vlm:
                answer = planned(request, vlm)
            return answer.plan, answer.plan_features

        # What an endpoint serves under a name can change unseen, so it is always asked.
        maker = Path(args.vlm or "default"), args.vlm_4bit, args.vlm_device, args.planner_weights
        memory = Memory() if args.no_cache or args.vlm_endpoint else Memory.on_disk(*maker)
        asked = request.prompts, request.plan, request.loop, request.conditioning is None
        plan, features = memory.once(request.images, asked, ask)
        return replace(request, plan=plan, plan_features=features)

    def pipeline(self) -> Pipeline:
        from ..models.dynamicrafter.compiled import Compiled

        args = self.args
        compiled = Compiled(cuda_graphs=args.cuda_graphs) if args.compile or args.cuda_graphs else None
        return open_pipeline(
            args.model, args.clip, args.device, args.dtype, cached=not args.no_cache, compiled=compiled
        )

    def asked(self) -> dict[str, Any]:
        """The options, with each file as its name and a digest. No folder is named, as clips get passed on.

        Those with no value are left out, so that a batch still knows its clips after a release adds an option.
        """
        options = {key: value for key, value in vars(self.args).items() if key not in UNRECORDED and value is not None}
        options |= {name: Path(options[name]).name for name in ("model", "clip", "vlm") if name in options}
        return json.loads(json.dumps({"inputs": [*self.sources], **options}, default=_fingerprint))

    def tags(self, request: Request, pipeline: Pipeline) -> dict[str, str]:
        record = {
            "version": 1,
            "asked": self.asked(),
            "model": pipeline.backbone.profile.identity,
            "settings": asdict(self.settings),
            "plan": request.plan and request.plan.to_dict(),
        }
        return {TAG: json.dumps(record)}


def asked_of(clip: Path) -> dict[str, Any] | None:
    """What `Job.asked` gave when the clip was made, or None for a file that no command of ours wrote."""
    from ..clips.write import read_tags

    try:
        return json.loads(read_tags(clip)[TAG])["asked"]
    except (KeyError, TypeError, ValueError):
        return None


def _fingerprint(path: Path) -> dict[str, str]:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return {"name": path.name, "sha256": digest.hexdigest()}
