"""The report: one HTML file that needs no other, and runs no script."""

import base64
import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np
from PIL import Image
from torch import Tensor

from .cases import Case
from .filmstrip import strip
from .plot import change_plot
from .results import ALL
from .run import with_truth

STRIP_WIDTH = 1100
ENOUGH = 8
"""With fewer cases, a bootstrap interval is too narrow to call a method better or worse."""
SIGNS = {"lower": -1, "higher": 1}
HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Inbetween evaluation</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2328; background: #fff; max-width: 1500px;
  margin: 2em auto; padding: 0 1em; overflow-wrap: break-word }
h2 { margin-top: 2em; border-bottom: 2px solid #d0d7de }
h3 { margin: 1.4em 0 .3em }
p { margin: .3em 0 }
div { overflow-x: auto; margin-bottom: 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25em .6em; border-bottom: 1px solid #e3e5e8; text-align: left }
th, .scores td { white-space: nowrap }
small { display: block; color: #59636e; font-weight: normal; white-space: nowrap }
img { display: block; max-width: 100% }
.better { color: #0a5fa8; font-weight: bold } .worse { color: #b3460b; font-weight: bold }
</style>
<h1>Inbetween evaluation</h1>
"""


@dataclass
class Gallery:
    """The filmstrips of the first few cases of each task, held as compressed pictures."""

    per_task: int = 3
    strips: dict[str, dict[str, str]] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)

    def __call__(self, case: Case, clips: dict[str, Tensor]) -> None:
        self.counts[case.task] += 1
        if self.counts[case.task] <= self.per_task:
            _, height, width, _ = case.ends.shape
            columns = min(case.frames, 16 if width <= 128 else 8)
            tall = min(160, max(1, round(STRIP_WIDTH / columns * height / width)))
            self.strips[case.id] = {
                name: _image(strip(clip, columns, tall), f"Frames of {name}", "jpeg", quality=90, subsampling=0)
                for name, clip in with_truth(case, clips).items()
            }


def report(results: Mapping[str, Any], gallery: Gallery) -> str:
    parts = [HEAD, _overview(results)]
    for task, rows in results["summary"].items():
        cases = [case for case in results["cases"] if task in (ALL, case["task"])]
        parts.append(f"<h2>{task.capitalize()}: {len(cases)} case{'s' * (len(cases) != 1)}</h2>")
        parts += _tables(rows, results, len(cases))
        parts.append(_image(change_plot(_mean_change(cases)), "The mean change per frame", "png"))
        if task != ALL:
            parts += [_case(case, gallery.strips[case["id"]]) for case in cases if case["id"] in gallery.strips]
    return "\n".join([*parts, _provenance(results), "</html>\n"])


def _overview(results: Mapping[str, Any]) -> str:
    facts = [f"{name}: {value}" for name, value in results["run"].items() if value is not None]
    missing = [
        f"{about.get('label', name)} is unavailable. {about['unavailable']}"
        for name, about in (*results["methods"].items(), *results["metrics"].items())
        if "unavailable" in about
    ]
    skipped = [f"{each['id']} is left out of every method. {each['reason']}" for each in results["skipped"]]
    remarks = "".join(f"<li>{escape(text)}</li>" for text in (*missing, *results["notes"], *skipped))
    return (
        f"<p>{escape(' · '.join(facts))}</p><p>Under each value is its 95% bootstrap interval. Differences "
        f"are paired by case. From {ENOUGH} cases up, they are marked better or worse where the interval "
        "leaves out zero. PPL, PDV and smoothness reward a cross-fade, so read them beside its row and the "
        f"frames.</p><ul>{remarks}</ul>"
    )


def _tables(rows: Mapping[str, Any], results: Mapping[str, Any], cases: int) -> list[str]:
    metrics, methods = results["metrics"], results["methods"]
    head = [""]
    for name, row in rows.items():
        count = next(iter(row.values()))["cases"]
        note = f"{metrics[name]['better']} is better" + f", {count} cases" * (count != cases)
        head.append(f"{metrics[name]['label']}<small>{note}</small>")
    body = {method: [_value(row[method]) if method in row else "n/a" for row in rows.values()] for method in methods}
    tables = [_table(body, head)]
    for other in methods:
        body = {
            method: [_difference(row.get(method), other, metrics[name]["better"]) for name, row in rows.items()]
            for method in methods
        }
        if body := {method: cells for method, cells in body.items() if set(cells) - {"n/a"}}:
            tables += [f"<h3>Difference from {escape(other)}</h3>", _table(body, head)]
    return tables


def _value(cell: Mapping[str, Any], form: str = ".4g", after: str = "") -> str:
    interval = "one case" if cell["low"] is None else f"{cell['low']:{form}} to {cell['high']:{form}}"
    return f"{cell['value']:{form}}{after}<small>{interval}</small>"


def _difference(own: Mapping[str, Any] | None, other: str, better: str) -> str:
    if own is None or (cell := own["against"].get(other)) is None:
        return "n/a"
    after = f" ({cell['relative']['value']:+.0%})" if cell["relative"] else ""
    if better in SIGNS and own["cases"] >= ENOUGH and cell["low"] * cell["high"] > 0:
        verdict = "better" if cell["low"] * SIGNS[better] > 0 else "worse"
        after += f' <span class="{verdict}">{verdict}</span>'
    return _value(cell, "+.3g", after)


def _mean_change(cases: Sequence[Mapping[str, Any]]) -> dict[str, list[float]]:
    """The true clips are left out unless every case has one, as their mean would be of other cases."""
    curves = defaultdict(list)
    for case in cases:
        for name, curve in case["change"].items():
            curves[name].append(curve)
    return {name: np.mean(each, 0).tolist() for name, each in curves.items() if len(each) == len(cases)}


def _case(case: Mapping[str, Any], strips: Mapping[str, str]) -> str:
    captions = {"Clip": case["caption"], "First": case["first_caption"], "Last": case["last_caption"]}
    return (
        f"<h3>{escape(case['id'])}</h3>"
        + "".join(f"<p><b>{name}:</b> {escape(text)}</p>" for name, text in captions.items() if text)
        + _table({name: [picture] for name, picture in strips.items()})
        + "<details><summary>Change per frame</summary>"
        + _image(change_plot(case["change"]), "The change per frame", "png")
        + "</details>"
    )


def _provenance(results: Mapping[str, Any]) -> str:
    rows = {}
    for name, about in results["methods"].items():
        given = {key: about.get(key) for key in ("clips", "preset", "backward")}
        facts = {key: value for key, value in given.items() if value} | about.get("changes", {})
        rows[name] = ", ".join(f"{key}={value}" for key, value in facts.items())
    rows |= {about["label"]: "; ".join(about["networks"]) for about in results["metrics"].values()}
    return "<h2>Settings and weights</h2>" + _table({key: [escape(text)] for key, text in rows.items() if text})


def _table(body: Mapping[str, Iterable[str]], head: Iterable[str] = ()) -> str:
    """The rows' names are text; the cells and the head are HTML."""
    rows = ["".join(f"<th>{cell}</th>" for cell in head)]
    rows += [f"<th>{escape(name)}</th>" + "".join(f"<td>{cell}</td>" for cell in cells) for name, cells in body.items()]
    opening = '<div class="scores">' if head else "<div>"
    return f"{opening}<table>" + "".join(f"<tr>{row}</tr>" for row in rows if row) + "</table></div>"


def _image(image: Image.Image, words: str, kind: str, **options: int) -> str:
    file = io.BytesIO()
    image.save(file, kind, **options)
    data = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{escape(words)}" src="data:image/{kind};base64,{data}">'
