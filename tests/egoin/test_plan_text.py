import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.egoin.frame_weights import frame_weights
from comfyui_inbetween.models.egoin.plan import Plan, Step
from comfyui_inbetween.models.egoin.plan_lines import to_lines
from comfyui_inbetween.models.egoin.plan_text import parse_plan, read_plan, to_json

PLAN = Plan((Step("open the café door", 0, 0.4), Step("go in", 0.4, 1)))
LINES = "0-40%: open the café door\n40-100%: go in\n"


@pytest.mark.parametrize(
    "text",
    [
        LINES,
        "0% – 40 % : open the café door\n\n40 to 100%:go in",
        "# my plan\nSteps:\n1. **0-40%**: open the café door\n2) [40-100%] go in",
        "- 0-40% open the  café door\n- 40,0-100% - go in",
        "0-0.4: open the café door\n.4-1: go in",
        "0-40%: open the café door\ngo in",
        "open the café door\n40-100%: go in",
        json.dumps(PLAN.to_dict()["steps"]),
        json.dumps(PLAN.to_dict()).replace("\\u00e9", "e\\u0301"),
        f"```json {json.dumps(PLAN.to_dict())}```",
        f"`{LINES}`",
    ],
)
def test_spellings_of_one_plan(text):
    assert parse_plan(text, 16) == PLAN


@pytest.mark.parametrize("text", [LINES, to_json(PLAN)], ids=["lines", "json"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: unicodedata.normalize("NFD", text).encode(),
        lambda text: f"Here is the plan:\n```json\n{text}```\nEnjoy!".encode(),
    ],
    ids=["windows", "decomposed", "fenced"],
)
def test_files_as_people_save_them(text, save, tmp_path):
    (tmp_path / "plan.txt").write_bytes(save(text))
    assert read_plan(tmp_path / "plan.txt", 16) == PLAN


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused_with_the_remedy(encoding, tmp_path):
    (tmp_path / "plan.txt").write_bytes(LINES.encode(encoding))
    with pytest.raises(InbetweenError, match="Save it again as UTF-8"):
        read_plan(tmp_path / "plan.txt", 16)


@pytest.mark.parametrize("text", ["a\nb\nc\nd", "1: a\n2: b\n3: c\n4: d", "Step 1: a\nStep 2: b\n* c\n• d"])
def test_steps_without_ranges_share_the_time(text):
    assert parse_plan(text, 16).steps == tuple(Step(word, i / 4, (i + 1) / 4) for i, word in enumerate("abcd"))


@pytest.mark.parametrize("text", ["2 hands lift it", "50% of it opens", "3:00 shows", "add 2-3 eggs", "go from 1 to 2"])
def test_text_may_hold_numbers(text):
    assert parse_plan(text, 16).steps == (Step(text, 0, 1),)


@given(st.lists(st.integers(1, 20), min_size=2, max_size=6))
def test_numbered_frames_belong_to_their_step(lengths):
    owners = [step for step, length in enumerate(lengths) for _ in range(length)]
    lines = [f"frames {owners.index(i)}-{owners.index(i) + n - 1}: go" for i, n in enumerate(lengths)]
    weights = frame_weights(parse_plan("\n".join(lines), len(owners)), len(owners), 0)
    assert weights[range(len(owners)), owners].tolist() == [1] * len(owners)


@given(
    st.lists(st.floats(0, 1), min_size=2, max_size=2, unique=True).map(sorted),
    st.text('ab é:%1-"{}#', max_size=9),
)
def test_both_forms_are_read_back_exactly(times, text):
    plan = Plan((Step("x" + text, *times),), text, ("box", "door"), text, "open")
    assert parse_plan(to_json(plan), 16) == parse_plan(to_lines(plan), 16) == plan


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0-40%: a\n90-40%: shut it", 'Line 2: "shut it" starts at 90% and ends at 40%'),
        ("0-140%: shut it", '"shut it" .* outside the clip'),
        ("-10-40%: shut it", '"shut it" .* outside the clip'),
        ("1-16: shut it", '"shut it" .* frames 0 to 15'),
        ("8-3: shut it", '"shut it" .* earlier frame first'),
        ("0-2s: shut it", "seems to hold a range"),
        ("0:00-0:02: shut it", "seems to hold a range"),
        ("0-7 shut it", "seems to hold a range"),
        ("shut it (0-40%)", "seems to hold a range"),
        ("shut it (frames 0-7)", "seems to hold a range"),
        ("shut it: 0-0.4", "seems to hold a range"),
        ("From 0 to 40%: shut it", "seems to hold a range"),
        ("| 0-40% | shut it |", "seems to hold a range"),
        ("0\t0.4\tshut it", "seems to hold a range"),
        ("0-40%: a; 40-100%: b", "second range"),
        ("0-0.5: a\n0-1: b", "Line 2: 0-1 could be"),
        ("Here is the plan:\n1. a\n2. b", "Line 1: .* heading"),
        ("40%: shut it", "one number"),
        ("My plan\n0-100%: a", 'Line 1: "My plan" has no range'),
        ("0-40%:", "Line 1: A step has no text"),
        ("", "no steps"),
        ("go\n" * 17, "17 steps"),
        ("a" * 2001, "2001 characters"),
        ("a" * 100_001, "100,000 characters"),
        ("g\0o\0", "not a character"),
        ("```\ngo", "cut off"),
        ("```\ngo\n```\n```\nstop\n```", "2 blocks"),
        ('{"steps": [{"text": "a", "start": 0', "line 1, column 36"),
        ('{"steps": [{"text": "shut it", "start": 0, "end": 40}]}', 'Step 1: "shut it" .* outside'),
        ('{"steps": [{"text": "a", "start": 0, "end": NaN}]}', "outside"),
        ('{"steps": [{"text": "a", "start": "0", "end": 1}]}', "as numbers"),
        ('{"steps": [{"text": "a"}]}', "Step 1 is incomplete"),
        ('{"steps": [], "steps": []}', "twice"),
        ('{"step": []}', 'Did you mean "steps"'),
        ('{"version": 2, "steps": []}', "version 2"),
        ('{"steps":' + "[" * 50_000, "nested"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_errors_name_the_fault(text, message):
    with pytest.raises(InbetweenError, match=message):
        parse_plan(text, 16)
