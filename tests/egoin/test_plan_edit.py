"""Edits change the steps, and no more of the text than they must."""

from dataclasses import replace

import pytest
import requests

from comfyui_inbetween.models.egoin.plan import Step
from comfyui_inbetween.models.egoin.plan_edit import with_steps
from comfyui_inbetween.models.egoin.plan_text import parse_plan


def changed(text, /, **changes):
    first, *rest = parse_plan(text, 16).steps
    return with_steps(text, 16, [*enumerate([replace(first, **changes), *rest])])


@pytest.mark.parametrize(
    ("text", "changes", "expected"),
    [
        ("# a\n- frames 0-7: open\n\n8-15: shut\n", {"text": "push"}, "# a\n- frames 0-7: push\n\n8-15: shut\n"),
        ("objects: door\n1: open\n2: shut", {"text": "push"}, "objects: door\n1: push\n2: shut"),
        ("0-7: open\n# why\n8-15: shut", {"end": 0.3}, "0-30%: open\n# why\n8-15: shut"),
        ("open\nlook\nshut", {"end": 0.1}, "0-10%: open\n33.33-66.67%: look\n66.67-100%: shut"),
        ("open\nshut", {"text": "# 1"}, "0-50%: # 1\n50-100%: shut"),
        ("open it:\n```\nopen\n```\nBye.", {"end": 0.5}, "open it:\n```\n0-50%: open\n```\nBye."),
        ("[0-40%] open\n[40-100%] shut", {"text": "push"}, "[0-40%] push\n[40-100%] shut"),
    ],
)
def test_the_rest_of_the_text_stays(text, changes, expected):
    assert changed(text, **changes) == expected


def test_json_stays_json_with_its_details():
    text = changed('{"objects": ["a, b"], "steps": [{"text": "**open**", "start": 0, "end": 1}]}', end=0.5)
    plan = parse_plan(text, 16)
    assert text.startswith("{") and plan.objects == ("a, b",) and plan.steps == (Step("**open**", 0, 0.5),)


@pytest.mark.parametrize(
    ("asked", "status", "words"),
    [
        ({"text": "0-7: open", "frames": None}, 200, "comes from a link"),
        ({"text": "a", "frames": 16, "steps": [{"text": "a", "start": 0, "end": 1, "source": 1}]}, 200, "no longer"),
        ({"text": "a", "frames": 16, "steps": [{"text": 1, "start": 0, "end": 1, "source": 0}]}, 200, "not text"),
        ({"text": "a", "frames": 16, "steps": []}, 200, "0 steps"),
        ({"text": 1, "frames": 16}, 400, "Send JSON"),
    ],
)
def test_the_route_says_what_it_cannot_do(server, asked, status, words):
    reply = requests.post(f"{server.url}/inbetween/plan", json=asked, timeout=60)
    assert reply.status_code == status and words in reply.json()["error"]
