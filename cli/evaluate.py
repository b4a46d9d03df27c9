"""`inbetween evaluate`: scores for clips that are given or generated, as JSON and as a report."""

from __future__ import annotations

import argparse
import json
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InbetweenError
from ..files import atomic
from ..presets import FRAMES, MAX_FRAMES, MAX_SEED, MAX_STEPS, PRESETS, TASKS
from ..progress import terminal
from .model import add_model_options, open_device, open_pipeline
from .values import between, size
from .vlm_options import add_vlm_options, open_vlm

if TYPE_CHECKING:
    from ..evaluation.variants import Variant

NO_MODEL = "No model is named, and DynamiCrafter has not been downloaded. Give --model, or --clips plain=FOLDER."


def register(commands: Any) -> None:
    summary = "score clips against a cross-fade and the plain backbone"
    parser = commands.add_parser("evaluate", help=summary, description=summary.capitalize() + ".")
    parser.set_defaults(run=run)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FOLDER", help="for results.json and report.html"
    )
    parser.add_argument("--save-clips", action="store_true", help="keep every clip, to score it again later")
    parser.add_argument(
        "--strips",
        type=between(int, 0, 1000),
        default=3,
        metavar="N",
        help="cases shown per task (default: 3)",
    )

    add = parser.add_argument_group("cases").add_argument
    add("--data", required=True, metavar="MANIFEST|FOLDER|demo", help="a test split, or a folder of pairs")
    add("--tasks", nargs="+", choices=TASKS[1:], default=(), help="default: all that the data has")
    add("--count", type=between(int, 1, 10**4), metavar="N", help="cases per task (default: all; 32 of demo)")
    add("--captions", type=Path, metavar="FILE", help="JSON; default: captions.json in the folder")
    add(
        "--assertions",
        type=Path,
        metavar="FILE",
        help="JSON, for TCR; default: assertions.json in the folder",
    )
    add("--frames", type=between(int, 3, MAX_FRAMES), default=FRAMES, metavar="N", help=f"default: {FRAMES}")
    add("--size", type=size, metavar="WxH", help="default: each case's own, up to the area of 512x512")
    add("--seed", type=between(int, 0, MAX_SEED), default=0, metavar="N", help="every method gets the same")

    add = parser.add_argument_group("methods").add_argument
    many: dict[str, Any] = {"action": "append", "default": []}
    add("--clips", type=_named, **many, metavar="NAME=FOLDER", help="score these clips; repeatable")
    add("--ablation", choices=["vtg"], help="also generate without each of the paper's stages")
    add(
        "--variant",
        nargs="+",
        **many,
        metavar=("NAME", "FIELD=VALUE"),
        help="also generate with these settings, backward=FILE or from=plain; repeatable",
    )
    add("--set", nargs="+", action="extend", default=[], metavar="FIELD=VALUE", help="for all but plain")
    add("--preset", choices=PRESETS, default="fast")
    add("--steps", type=between(int, 1, MAX_STEPS), metavar="N", help="of sampling, for plain too")
    add("--guidance", type=between(float, 0.0, 100.0), metavar="X", help="for plain too")
    add("--work-size", type=size, metavar="WxH", help="default: the model's area, in each case's shape")
    add("--finished", action="store_true", help="score finished clips, not the raw decoded frames")

    add = parser.add_argument_group("scores").add_argument
    add(
        "--metrics",
        nargs="+",
        type=str.lower,
        metavar="NAME",
        help="mse psnr ssim sharpness smoothness (the default, which need no network), "
        "dinov2 ppl pdv fid fvd vtq vtc vic tcr, or all",
    )
    add("--reversal", action="store_true", help="also generate each case backwards, and score the mismatch")
    add("--against", **many, metavar="METHOD", help="take differences from this too, besides plain")
    add("--network", type=_named, **many, metavar="NAME=PATH", help="a metric's weights; repeatable")
    add_model_options(parser)
    add_vlm_options(parser)


def run(args: argparse.Namespace) -> None:
    if args.output.exists() and (args.output.is_file() or any(args.output.iterdir())):
        raise InbetweenError(f"{args.output} is already in use. Name a new or empty folder.")

    from ..evaluation.entries import open_entries
    from ..evaluation.generation import Generator
    from ..evaluation.methods import CROSS_FADE, given
    from ..evaluation.metrics import METRICS, WEIGHTLESS
    from ..evaluation.networks import Networks
    from ..evaluation.report import Gallery, report
    from ..evaluation.results import results
    from ..evaluation.run import Keep, Options, check_names, evaluate, saver
    from ..evaluation.variants import PLAIN

    wanted = [name for word in args.metrics or WEIGHTLESS for name in word.split(",") if name]
    metrics = list(METRICS if "all" in wanted else dict.fromkeys(wanted))
    options = Options(metrics, args.frames, args.size, args.seed, args.reversal)
    entries, notes = open_entries(args.data, args.tasks, args.count, args.captions, args.assertions)
    methods, variants, unavailable = [given(*each) for each in args.clips], _variants(args), {}
    model = args.model or ("demo" if args.data == "demo" else _downloaded())
    if model is None and [variant.name for variant in variants] == [PLAIN]:
        variants, unavailable = [], {PLAIN: NO_MODEL}
    names = [*(each.name for each in methods), *(each.name for each in variants), CROSS_FADE.name]
    check_names(names)
    if unknown := [name for name in args.against if name not in names]:
        raise InbetweenError(f"No method is called {unknown[0]}. Choose from {', '.join(names)}.")
    against = list(dict.fromkeys([CROSS_FADE.name if unavailable else PLAIN, *args.against]))

    with ExitStack() as stack:
        device = open_device(args.device)
        judge = (lambda: stack.enter_context(open_vlm(args))) if args.vlm or args.vlm_endpoint else None
        networks, gallery = Networks(device, dict(args.network), judge), Gallery(args.strips)
        draft = stack.enter_context(atomic(args.output))
        draft.mkdir()
        facts: dict[str, Any] = {"data": args.data, "device": str(device)}
        if variants:
            pipeline = open_pipeline(model, args.clip, args.device, args.dtype)
            generator = Generator(pipeline, args.work_size, raw=not args.finished)
            methods += map(generator.method, variants)
            facts |= {"model": model or "DynamiCrafter", "weights": pipeline.backbone.profile.identity}
            facts |= {"dtype": args.dtype, "work_size": args.work_size, "raw": generator.raw}
        methods.append(CROSS_FADE)
        for note in notes:
            _warn(note)
        keep: list[Keep] = [gallery, *[saver(draft / "clips")] * args.save_clips]
        outcome = evaluate(entries, methods, options, networks, keep, terminal, _warn)
        found = results(outcome, methods, options, networks, against, facts, unavailable, notes)
        (draft / "results.json").write_text(json.dumps(found, indent=1) + "\n", "utf-8")
        (draft / "report.html").write_text(report(found, gallery), "utf-8", "replace")
    _summarise(found)
    print(args.output / "report.html")


def _named(text: str) -> tuple[str, Path]:
    name, _, path = text.partition("=")
    if not (name and path):
        raise argparse.ArgumentTypeError(f"{text} lacks a name or a path. Write it as NAME=PATH.")
    return name, Path(path)


def _variants(args: argparse.Namespace) -> list[Variant]:
    """What is to be generated. Given clips stand in for `full`, and for `plain` if they have its name."""
    from ..evaluation.variants import FULL, PLAIN, Variant, ablation, parse_variant

    shared = {name: value for name in ("steps", "guidance") if (value := getattr(args, name)) is not None}
    plain = Variant(PLAIN, shared, args.preset, plain=True)
    full = parse_variant(FULL, args.set, Variant(FULL, shared, args.preset), plain)
    given = dict(args.clips)
    for name, *assignments in args.variant:
        if "=" in name or not assignments:
            raise InbetweenError(f"--variant {name} lacks a name or a setting. Write --variant NAME FIELD=VALUE.")
    return [
        *[full] * (FULL not in given and bool(args.ablation or args.set or not given)),
        *(ablation(args.ablation, full) if args.ablation else []),
        *(parse_variant(name, assignments, full, plain) for name, *assignments in args.variant),
        *[plain] * (PLAIN not in given),
    ]


def _downloaded() -> str | None:
    from huggingface_hub import try_to_load_from_cache

    from ..models.dynamicrafter.checkpoint import REPOSITORY

    path = try_to_load_from_cache(REPOSITORY, "model.ckpt")
    return path if isinstance(path, str) else None


def _warn(message: str) -> None:
    from tqdm import tqdm

    tqdm.write(f"inbetween: {message}", sys.stderr)


def _summarise(found: dict[str, Any]) -> None:
    from ..evaluation.tables import as_text, cells

    for name, about in (*found["methods"].items(), *found["metrics"].items()):
        if "unavailable" in about:
            _warn(f"{name} is unavailable. {about['unavailable']}")
    for task, rows in found["summary"].items():
        values = {
            method: {name: row[method]["value"] for name, row in rows.items() if method in row}
            for method in found["methods"]
        }
        print(as_text(cells(values, {name: found["metrics"][name]["label"] for name in rows}, task)), end="\n\n")
    print(f"Cases scored: {len(found['cases'])}. Left out: {len(found['skipped'])}.")
