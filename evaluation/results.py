"""From the scores of cases to the contents of results.json."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..data.manifest import TASKS
from .annotations import CAPTIONS
from .intervals import Estimate, estimate
from .methods import Method
from .metrics import METRICS
from .networks import Networks
from .run import REVERSAL, Options, Outcome, Scored

VERSION = 1
ALL = "all"


def results(
    outcome: Outcome,
    methods: Sequence[Method],
    options: Options,
    networks: Networks,
    against: Sequence[str] = ("plain",),
    run: Mapping[str, Any] | None = None,
    unavailable: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
) -> dict[str, Any]:
    """`against` names the methods that differences are taken from, and `unavailable` those that can't run."""
    groups = {task: [each for each in outcome.scored if each.entry.task == task] for task in TASKS}
    groups = {task: cases for task, cases in groups.items() if cases}
    if len(groups) > 1:
        groups = {ALL: outcome.scored, **groups}
    names = [*options.metrics, *[REVERSAL] * options.reversal]
    summary = {
        task: {metric: row for metric in names if (row := _row(cases, metric, against))}
        for task, cases in groups.items()
    }
    reported = {metric for rows in summary.values() for metric in rows}
    return {
        "version": VERSION,
        "run": {**(run or {}), "frames": options.frames, "size": options.size, "seed": options.seed},
        "notes": list(notes),
        "methods": {method.name: dict(method.about) for method in methods}
        | {name: {"unavailable": reason} for name, reason in (unavailable or {}).items()},
        "metrics": {name: describe(name, networks, name in reported) for name in names},
        "summary": summary,
        "skipped": outcome.skipped,
        "cases": [_case(each) for each in outcome.scored],
    }


def describe(name: str, networks: Networks, reported: bool) -> dict[str, Any]:
    """A metric's label, its networks' weights, and why it has no value if it has none."""
    if name == REVERSAL:
        return {"label": "Reversal MSE", "better": "lower", "networks": []}
    metric = METRICS[name]
    sources = [networks.sources[each] for each in metric.networks if each in networks.sources]
    about = {"label": metric.label, "better": metric.better, "networks": sources}
    if reported:
        return about
    if reasons := [networks.reasons[each] for each in metric.networks if each in networks.reasons]:
        return about | {"unavailable": " ".join(reasons)}
    if name in ("fid", "fvd") and sources:
        return about | {"unavailable": "It compares sets, and needs two cases or more."}
    return about | {"unavailable": f"No case has {metric.needs}."}


def _row(cases: Sequence[Scored], metric: str, against: Sequence[str]) -> dict[str, Any]:
    scores = {
        method: [case.scores[method][metric] for case in cases if metric in case.scores[method]]
        for method in cases[0].scores
    }
    estimates = {method: found for method, values in scores.items() if (found := estimate(values))}
    return {
        method: {
            "cases": len(scores[method]),
            **found.to_dict(),
            "against": {
                other: _difference(found, estimates[other])
                for other in against
                if other != method and other in estimates
            },
        }
        for method, found in estimates.items()
    }


def _difference(one: Estimate, other: Estimate) -> dict[str, Any]:
    relative = one.relative_to(other)
    return {**one.minus(other).to_dict(), "relative": relative and relative.to_dict()}


def _case(case: Scored) -> dict[str, Any]:
    return {
        "id": case.entry.id,
        "task": case.entry.task,
        "seed": case.seed,
        **{name: getattr(case.entry.words, name) for name in CAPTIONS},
        "scores": {
            method: {name: value for name, value in row.items() if isinstance(value, float)}
            for method, row in case.scores.items()
        },
        "change": {name: [round(value, 5) for value in curve] for name, curve in case.change.items()},
        "seconds": {name: round(value, 2) for name, value in case.seconds.items()},
    }
