"""The node that lays a plan over the frames."""

from typing import Any, get_args

from comfy_api.latest import io

from ..models.egoin.frame_text import MIXING, Mixing
from ..models.egoin.frame_weights import SOFTNESS
from ..models.egoin.plan import Plan
from ..models.egoin.plan_features import PlanFeatures
from .backbones import backbone_of
from .host.conditioning import Conditioning
from .plans import CATEGORY
from .progress import track
from .sockets import PlanFeaturesSocket, PlanSocket


class InbetweenFrameConditionEncoder(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="InbetweenFrameConditionEncoder",
            display_name="Frame Condition Encoder",
            category=CATEGORY,
            description="Give each frame the text of the steps that happen in it. No trained weights are needed; "
            "if the model carries a conditioning module, that is used.",
            inputs=[
                io.Model.Input(
                    "model",
                    tooltip="The model that will sample, after any Load Trained Weights. Of Wan 2.2, either expert.",
                ),
                io.Clip.Input("clip", tooltip="The model's text encoder."),
                io.Conditioning.Input(
                    "positive", tooltip="From Clip Conditioning or a Wan node. Its text is replaced."
                ),
                PlanSocket.Input("plan", tooltip="From Write Plan, Load Plan or Transition Planner."),
                io.Float.Input(
                    "softness",
                    default=SOFTNESS,
                    min=0,
                    max=4,
                    step=0.05,
                    tooltip="How gradually one step gives way to the next: 0 is a hard switch, and 1 the paper's. "
                    "A trained module uses its own.",
                ),
                io.Combo.Input(
                    "mixing",
                    options=list(get_args(Mixing)),
                    default=MIXING,
                    advanced=True,
                    tooltip="Mix what attention reads from each step, or the steps' embeddings. "
                    "A trained module uses its own.",
                ),
                PlanFeaturesSocket.Input(
                    "features",
                    optional=True,
                    tooltip="From the planner or Plan Features, for a trained module.",
                ),
            ],
            outputs=[io.Conditioning.Output("positive", tooltip="Conditioning with text for each frame.")],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        clip: Any,
        positive: Conditioning,
        plan: Plan,
        softness: float,
        mixing: Mixing,
        features: PlanFeatures | None = None,
    ) -> io.NodeOutput:
        backbone = backbone_of(model)
        steps = [backbone.encoders(clip).text(step.text) for step in track(plan.steps, "Encoding the steps")]
        return io.NodeOutput(backbone.with_plan(positive, plan, steps, softness, mixing, features))


NODES = [InbetweenFrameConditionEncoder]
