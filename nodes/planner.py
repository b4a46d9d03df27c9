"""Nodes that run the VLM: one writes a plan, and one reads a plan for its features."""

from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..clips.fit import flatten
from ..errors import InbetweenError
from ..models.egoin.endpoint import EndpointVlm
from ..models.egoin.plan import MAX_STEPS, Plan
from ..models.egoin.plan_features import PlanFeatures
from ..models.egoin.plan_lines import to_lines
from ..models.egoin.planner import check_request, make_plan
from ..models.egoin.teacher_forcing import plan_features
from .folders import NONE
from .plans import CATEGORY
from .progress import track
from .sockets import PlanFeaturesSocket, PlanSocket
from .vlm import ENDPOINT, loaded_vlm, vlm_inputs, vlm_stamp


def _image_inputs() -> list[io.Input]:
    return [
        io.Image.Input("first_image", tooltip="The clip's first frame. Of a batch, the first is used."),
        io.Image.Input("last_image", tooltip="The clip's last frame. Of a batch, the last is used."),
    ]


def _planned(plan: Plan, features: PlanFeatures | None) -> io.NodeOutput:
    """The page gets the text too, for Write Plan to take over."""
    text = to_lines(plan)
    return io.NodeOutput(plan, features, text, ui={"plan": [text]})


class InbetweenTransitionPlanner(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenTransitionPlanner",
            display_name="Transition Planner",
            category=CATEGORY,
            description="A vision-language model writes the timed steps from one image to the other.",
            inputs=[
                *_image_inputs(),
                io.String.Input(
                    "instruction",
                    multiline=True,
                    tooltip="The action, such as `put the box in the microwave`. If empty, it is inferred.",
                ),
                io.Int.Input(
                    "steps",
                    default=0,
                    min=0,
                    max=MAX_STEPS,
                    tooltip="How many steps the plan has. With 0, the VLM chooses from one to four.",
                ),
                io.Int.Input(
                    "plan_seed",
                    default=0,
                    min=0,
                    max=2**31 - 1,
                    tooltip="0 gives the likeliest plan. Any other number gives another plan, repeatably.",
                ),
                *vlm_inputs(endpoint=True),
                io.String.Input(
                    "endpoint_model",
                    default="",
                    advanced=True,
                    tooltip="With `endpoint` as the VLM: its name for the model, such as qwen2.5vl:7b.",
                ),
            ],
            outputs=[
                PlanSocket.Output("plan", tooltip="The objects, both states and the timed steps."),
                PlanFeaturesSocket.Output(
                    "features",
                    tooltip="The VLM's hidden states, for trained conditioning. An endpoint gives none.",
                ),
                io.String.Output("text", tooltip="The plan, one step a line, to paste into Write Plan."),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, vlm: str | None = None, planner_weights: str | None = None, **_: Any) -> str:
        return vlm_stamp(vlm, planner_weights)

    @classmethod
    def execute(
        cls,
        first_image: Tensor,
        last_image: Tensor,
        instruction: str,
        steps: int,
        plan_seed: int,
        vlm: str,
        four_bit: bool,
        planner_weights: str,
        endpoint_model: str,
    ) -> io.NodeOutput:
        check_request(instruction, steps)
        first, last = flatten(first_image[0]), flatten(last_image[-1])
        if vlm == ENDPOINT:
            if planner_weights != NONE:
                raise InbetweenError("An endpoint can't use planner weights. Choose a local VLM, or no weights.")
            plan = make_plan(EndpointVlm(endpoint_model, track), first, last, instruction, steps, plan_seed)
            return _planned(plan, None)
        with loaded_vlm(vlm, four_bit, planner_weights) as model:
            plan = make_plan(model, first, last, instruction, steps, plan_seed)
            return _planned(plan, plan_features(model, first, last, plan))


class InbetweenPlanFeatures(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenPlanFeatures",
            display_name="Plan Features",
            category=CATEGORY,
            description="The VLM reads a typed or edited plan. Only trained conditioning needs this.",
            inputs=[
                PlanSocket.Input("plan", tooltip="The plan to read. The VLM describes any state that it lacks."),
                *_image_inputs(),
                *vlm_inputs(endpoint=False),
            ],
            outputs=[PlanFeaturesSocket.Output("features", tooltip="The hidden states of the states and steps.")],
        )

    @classmethod
    def fingerprint_inputs(cls, vlm: str | None = None, planner_weights: str | None = None, **_: Any) -> str:
        return vlm_stamp(vlm, planner_weights)

    @classmethod
    def execute(
        cls,
        plan: Plan,
        first_image: Tensor,
        last_image: Tensor,
        vlm: str,
        four_bit: bool,
        planner_weights: str,
    ) -> io.NodeOutput:
        with loaded_vlm(vlm, four_bit, planner_weights) as model:
            return io.NodeOutput(plan_features(model, flatten(first_image[0]), flatten(last_image[-1]), plan))


NODES = [InbetweenTransitionPlanner, InbetweenPlanFeatures]
