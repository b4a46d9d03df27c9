"""Nodes that write, load, save and preview a plan. None of them needs a VLM."""

from pathlib import Path
from typing import Any

import folder_paths
from comfy_api.latest import io, ui

from ..errors import InbetweenError
from ..files import stamp
from ..models.egoin.frame_weights import SOFTNESS
from ..models.egoin.plan import Plan
from ..models.egoin.plan_chart import plan_chart
from ..models.egoin.plan_lines import to_lines
from ..models.egoin.plan_text import parse_plan, read_plan, write_plan
from .folders import output_file, saved_result
from .sockets import PlanSocket

CATEGORY = "Inbetween/plan"
EXAMPLE = "0-40%: a hand opens the door\n40-100%: the hand puts the box inside"
LONGEST = 4096
"""Frames in a clip that a plan is laid over."""


def _frames(tooltip: str = "The clip's length. It matters only if the plan gives frame numbers.") -> io.Input:
    return io.Int.Input("frames", default=16, min=2, max=LONGEST, tooltip=tooltip)


def _plan_files() -> dict[str, Path]:
    inputs, outputs = Path(folder_paths.get_input_directory()), Path(folder_paths.get_output_directory())
    places = [(inputs, "*", ""), (inputs, "plans/**/*", ""), (outputs, "plans/**/*", " [output]")]
    return {
        path.relative_to(root).as_posix() + note: path
        for root, pattern, note in places
        for path in sorted(root.glob(pattern))
        if path.suffix.lower() in {".json", ".txt"} and path.is_file()
    }


class InbetweenWritePlan(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenWritePlan",
            display_name="Write Plan",
            category=CATEGORY,
            description="Type the steps of an action, and drag them on a timeline to say when each happens.",
            inputs=[
                io.String.Input(
                    "text",
                    multiline=True,
                    dynamic_prompts=False,
                    default=EXAMPLE,
                    tooltip="One step a line: `0-40%: a door opens`, `frames 0-7: a door opens`, or only the "
                    "words, to share the time evenly. A plan in JSON works too.",
                ),
                _frames(),
            ],
            outputs=[PlanSocket.Output("plan", tooltip="The steps, with their times as fractions of the clip.")],
        )

    @classmethod
    def execute(cls, text: str, frames: int) -> io.NodeOutput:
        return io.NodeOutput(parse_plan(text, frames))


class InbetweenLoadPlan(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenLoadPlan",
            display_name="Load Plan",
            category=CATEGORY,
            description="Read a plan from a file, in JSON or one step a line.",
            inputs=[
                io.Combo.Input(
                    "file",
                    options=list(_plan_files()),
                    tooltip="A .json or .txt file in ComfyUI's input, input/plans or output/plans folder.",
                ),
                _frames(),
            ],
            outputs=[PlanSocket.Output("plan", tooltip="The plan in the file.")],
        )

    @classmethod
    def fingerprint_inputs(cls, file: str | None = None, **_: Any) -> str:
        return " ".join(stamp(path) for name, path in _plan_files().items() if file in {name, None})

    @classmethod
    def execute(cls, file: str, frames: int) -> io.NodeOutput:
        if (path := _plan_files().get(file)) is None:
            raise InbetweenError(f"{file} is not a plan in ComfyUI's input folder. Put it there and refresh.")
        return io.NodeOutput(read_plan(path, frames))


class InbetweenSavePlan(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenSavePlan",
            display_name="Save Plan",
            category=CATEGORY,
            description="Save a plan in the output folder, to edit it or use it again.",
            inputs=[
                PlanSocket.Input("plan", tooltip="The plan to save."),
                io.String.Input(
                    "filename_prefix",
                    default="plans/plan",
                    tooltip="The start of the file's name. Load Plan lists what is saved under plans/.",
                ),
                io.Combo.Input("format", options=["json", "txt"], tooltip="txt is one step a line."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, plan: Plan, filename_prefix: str, format: str) -> io.NodeOutput:
        path = output_file(filename_prefix, ".txt" if format == "txt" else ".json")
        write_plan(plan, path)
        return io.NodeOutput(ui={"files": [saved_result(path)]})


class InbetweenPreviewPlan(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenPreviewPlan",
            display_name="Preview Plan",
            category=CATEGORY,
            description="Draw how much each step of a plan counts in each frame.",
            inputs=[
                PlanSocket.Input("plan", tooltip="The plan to draw."),
                _frames("The clip's length."),
                io.Float.Input(
                    "softness",
                    default=SOFTNESS,
                    min=0,
                    max=4,
                    step=0.05,
                    tooltip="How far steps blend. 0 switches at each boundary; 1 is the paper's Gaussian.",
                ),
            ],
            outputs=[
                io.Image.Output("chart", tooltip="One row a step, with a bar for its weight in each frame."),
                io.String.Output("text", tooltip="The plan, one step a line, to paste into Write Plan."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, plan: Plan, frames: int, softness: float) -> io.NodeOutput:
        chart = plan_chart(plan, frames, softness)[None]
        return io.NodeOutput(chart, to_lines(plan), ui=ui.PreviewImage(chart, cls=cls))


NODES = [InbetweenWritePlan, InbetweenLoadPlan, InbetweenSavePlan, InbetweenPreviewPlan]
