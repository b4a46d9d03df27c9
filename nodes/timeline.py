"""The server's half of Write Plan's timeline, so that the page needs no parser of its own."""

from typing import Any

import jsonschema
from aiohttp import web

from ..errors import InbetweenError
from ..models.egoin.plan import MAX_STEPS, Step
from ..models.egoin.plan_edit import with_steps
from ..models.egoin.plan_text import parse_plan
from .plans import LONGEST

ROUTE = "/inbetween/plan"
STEP = {
    "type": "object",
    "required": ["text", "start", "end", "source"],
    "properties": {"source": {"enum": [None, *range(MAX_STEPS)]}},
}
REQUEST = {
    "type": "object",
    "required": ["text", "frames"],
    "properties": {
        "text": {"type": "string"},
        "frames": {"type": ["integer", "null"], "minimum": 2, "maximum": LONGEST},
        "steps": {"type": "array", "items": STEP},
    },
}
"""`frames` is null when a link supplies it. With `steps`, they replace the text's own."""


def add_route() -> None:
    from server import PromptServer

    PromptServer.instance.routes.post(ROUTE)(_handle)


async def _handle(request: web.Request) -> web.Response:
    try:
        asked = await request.json()
        jsonschema.validate(asked, REQUEST)
    except (ValueError, RecursionError, jsonschema.ValidationError):
        return web.json_response({"error": "Send JSON with a plan's text and its frames."}, status=400)
    try:
        return web.json_response(_answer(asked["text"], asked["frames"], asked.get("steps")))
    except InbetweenError as error:  # an everyday answer while someone types
        return web.json_response({"error": str(error)})


def _answer(text: str, frames: int | None, steps: list[dict[str, Any]] | None) -> dict[str, Any]:
    length = int(frames or LONGEST)
    plan = parse_plan(text, length)
    if frames is None and plan != parse_plan(text, 2 * length):
        raise InbetweenError("The plan gives frame numbers, and the clip's length comes from a link. Use percentages.")
    if steps is not None:
        if any((step["source"] or 0) >= len(plan.steps) for step in steps):
            raise InbetweenError("The edit is for a step that the text no longer has. Make it again.")
        sources = [None if step["source"] is None else int(step["source"]) for step in steps]
        edited = [Step(step["text"], step["start"], step["end"]) for step in steps]
        text = with_steps(text, length, list(zip(sources, edited, strict=True)))
        plan = parse_plan(text, length)
    return {"text": text, "steps": [step | {"source": index} for index, step in enumerate(plan.to_dict()["steps"])]}
