"""Writes every workflow and its API twin: `python workflows/build.py [COMFYUI_URL [FOLDER]]`."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import wan
from graph import Graph, Node

Info = dict[str, Any]
CHECKPOINT = {
    "name": "dynamicrafter_512_interp.ckpt",
    "url": "https://huggingface.co/Doubiiu/DynamiCrafter_512_Interp/resolve/main/model.ckpt",
    "directory": "checkpoints",
}
SET_UP = (
    f"\n\n**Model:** save [DynamiCrafter-512-interp]({CHECKPOINT['url']}) (10 GB) as "
    f"`models/checkpoints/{CHECKPOINT['name']}`."
)


def loader(graph: Graph) -> Node:
    node = graph.add("Load", "InbetweenLoadModel", checkpoint=CHECKPOINT["name"])
    node.properties["models"] = [CHECKPOINT]
    return node


def pictures(graph: Graph, titles: tuple[str, ...] = ("First image", "Last image")) -> list[Node]:
    return [graph.add("Load", "LoadImage", title, image="example.png") for title in titles]


def parts(model: Node) -> dict[str, Any]:
    return {"model": model[0], "clip": model[1], "clip_vision": model[2], "vae": model[3]}


def one_node(graph: Graph, model: Node, kind: str = "InbetweenTransition", **inputs: Any) -> Node:
    clip = graph.add("Generate", kind, **parts(model) | inputs)
    graph.add("Save", "InbetweenSaveClip", frames=clip[0], frame_rate=clip[1])
    return clip


def keyframes(loop: bool, info: Info) -> Graph:
    note = (
        "A loop through any number of images. The last keyframe's segment leads back to the first."
        if loop
        else "One clip through any number of images."
    )
    note += (
        "\n\nPick the images. In each **Keyframe**, say what happens on the way to the next, and for how long. "
        "For one more image, copy a Keyframe and chain it through **previous**."
    )
    graph = Graph(info, note + SET_UP)
    model, chain = loader(graph), {}
    for image in pictures(graph, ("Image 1", "Image 2", "Image 3")):
        chain = {"previous": graph.add("Keyframes", "InbetweenKeyframe", image=image[0], **chain)[0]}
    one_node(graph, model, "InbetweenKeyframeClip", keyframes=chain["previous"], loop=loop)
    return graph


def join_videos(info: Info) -> Graph:
    note = (
        "Upload two videos, say what happens between them, and press Run.\n\nThe result has the first video's size "
        "and frame rate, and the sound of both."
    )
    graph = Graph(info, note + SET_UP)
    model = loader(graph)
    first, second = (graph.add("Load", "LoadVideo", f"{each} video", file="") for each in ("First", "Second"))
    graph.add("Join and save", "InbetweenJoinVideos", **parts(model), first_video=first[0], second_video=second[0])
    return graph


def quick_start(info: Info) -> Graph:
    note = (
        "Pick two images, choose a **task**, and press Run.\n\nFor `morph`, `blend` and `scene`, say what each image "
        "shows. For `plain` and `motion`, say what happens in **prompt** alone.\n\nThe clip has the first image's "
        "shape, and **fit** says what becomes of the other."
    )
    graph = Graph(info, note + SET_UP)
    model, (first, last) = loader(graph), pictures(graph)
    one_node(graph, model, first_image=first[0], last_image=last[0])
    return graph


def trained_weights(info: Info) -> Graph:
    note = (
        "Put a file from `inbetween train vtg` in `models/inbetween`, and choose it in **Load Trained Weights**.\n\n"
        "Then pick two images, say what happens between them, and press Run."
    )
    graph = Graph(info, note + SET_UP)
    model, (first, last) = loader(graph), pictures(graph)
    tuned = graph.add("Generate", "InbetweenLoadWeights", model=model[0])
    one_node(graph, model, first_image=first[0], last_image=last[0], task="motion").inputs["model"] = tuned[0]
    return graph


def demo(info: Info) -> Graph:
    note = (
        "Press Run. Nothing is downloaded.\n\nThis is the small **demo model**, which knows only its own drawn "
        "world. Change **example** for another pair, or **task** in both nodes. For `action`, connect **plan** too, "
        "or a 17 GB planner is downloaded.\n\nFor photographs, open quick_start, which needs a 10 GB model."
    )
    graph = Graph(info, note)
    model, pair = (
        graph.add("Load", "InbetweenLoadModel", checkpoint="demo"),
        graph.add("Load", "InbetweenDemoPair"),
    )
    one_node(
        graph,
        model,
        first_image=pair[0],
        last_image=pair[1],
        prompt=pair[2],
        last_prompt=pair[3],
        task="morph",
    )
    return graph


@dataclass
class Encoded:
    """The nodes that every staged workflow starts with."""

    model: Node
    fitted: Node
    captions: list[Node]
    ends: list[Node]
    clip: Node


def encoded(graph: Graph, prompts: dict[str, str]) -> Encoded:
    model, (first, last) = loader(graph), pictures(graph)
    texts = [
        graph.add("Describe", "CLIPTextEncode", title, clip=model[1], text=text)
        for title, text in (prompts | {"Negative prompt": ""}).items()
    ]
    captions = [texts[0], texts[-2]]
    fitted = graph.add("Encode", "InbetweenFitImages", model=model[0], first_image=first[0], last_image=last[0])
    encoders = {"clip_vision": model[2], "vae": model[3]}
    ends = [
        graph.add("Encode", "InbetweenEncodeEndpoint", image=fitted[slot], caption=caption[0], **encoders)
        for slot, caption in enumerate(captions)
    ]
    given = {"positive": texts[0][0], "negative": texts[-1][0], "first": ends[0][0], "last": ends[1][0]}
    return Encoded(
        model,
        fitted,
        captions,
        ends,
        graph.add("Encode", "InbetweenClipConditioning", clip_vision=model[2], **given),
    )


def saved(graph: Graph, start: Encoded, latent: Node, plan: Node | None = None) -> Graph:
    frames = graph.add("Save", "VAEDecode", samples=latent[0], vae=start.model[3])
    first, last = (start.fitted.inputs[name] for name in ("first_image", "last_image"))
    given = {"clip": frames[0], "first_image": first, "last_image": last} | ({"plan": plan[0]} if plan else {})
    graph.add("Save", "InbetweenSaveClip", frames=graph.add("Save", "InbetweenFinishClip", **given)[0])
    return graph


def vtg(what: str, prompts: dict[str, str], info: Info) -> Graph:
    note = (
        f"{what}\n\nPick two images and rewrite the text under **Describe**. The LoRAs and inversions are kept, so "
        "changing a later node is quick.\n\nThe paper's steps are 200 for the LoRAs, and 50 for inversion and DDIM, "
        "with the sampler's two advanced shares at 1."
    )
    graph = Graph(info, note + SET_UP)
    start = encoded(graph, prompts)
    model, positive = start.model[0], start.clip[0]
    loras = [graph.add("Fit LoRAs", "InbetweenEndpointLoraTrainer", model=model, endpoint=end[0]) for end in start.ends]
    blend = graph.add("Fit LoRAs", "InbetweenLoraBlender", model=model, first=loras[0][0], last=loras[1][0])
    first, last = (
        graph.add("Invert", "InbetweenDDIMInversion", model=model, endpoint=end[0], lora=lora[0])
        for end, lora in zip(start.ends, loras, strict=True)
    )
    noise = graph.add("Invert", "InbetweenSlerpNoise", first=first[0], last=last[0])
    if len(prompts) > 1:
        captions = {"first_caption": start.captions[0][0], "last_caption": start.captions[1][0]}
        positive = graph.add("Sample", "InbetweenTextSlerp", positive=positive, **captions)[0]
    steps = graph.add("Sample", "InbetweenDDIM", model=model, eta=0)
    given = {"positive": positive, "negative": start.clip[1], "latent": start.clip[2], "sigmas": steps[1]}
    given |= {"guided_share": 0.85, "fused_share": 0.65}
    sampler = graph.add(
        "Sample", "InbetweenBidirectionalSampler", model=blend[0], noise=noise[0], sampler=noise[1], **given
    )
    return saved(graph, start, sampler)


def egoin(planned: bool, info: Info) -> Graph:
    instruction = "put the box in the microwave"
    how = (
        "write the **instruction** in the planner. Qwen2.5-VL (17 GB, downloaded once) plans the steps."
        if planned
        else "type the steps in **Write Plan**. No VLM is needed."
    )
    graph = Graph(info, f"An action in timed steps.\n\nPick the images before and after it, and {how}" + SET_UP)
    if not planned:
        graph.columns = {"Load": [], "Plan": []}  # the timeline is in view as the workflow opens
    start = encoded(graph, {"Prompt (the plan replaces it)": ""})
    model, images = start.model[0], {"first_image": start.fitted[0], "last_image": start.fitted[1]}
    if planned:
        plan = graph.add("Plan", "InbetweenTransitionPlanner", instruction=instruction, **images)
    else:
        plan = graph.add("Plan", "InbetweenWritePlan")
    graph.add("Plan", "InbetweenPreviewPlan", plan=plan[0])
    given = {"model": model, "clip": start.model[1], "positive": start.clip[0], "plan": plan[0]}
    text = graph.add("Sample", "InbetweenFrameConditionEncoder", **given | ({"features": plan[1]} if planned else {}))
    steps, noise = graph.add("Sample", "InbetweenDDIM", model=model), graph.add("Sample", "RandomNoise")
    guider = graph.add("Sample", "CFGGuider", model=model, positive=text[0], negative=start.clip[1], cfg=7.5)
    given = {"noise": noise[0], "guider": guider[0], "sampler": steps[0], "sigmas": steps[1]}
    return saved(graph, start, graph.add("Sample", "SamplerCustomAdvanced", latent_image=start.clip[2], **given), plan)


def captions(first: str, last: str) -> dict[str, str]:
    return {"First caption": first, "Last caption": last}


WORKFLOWS: dict[str, Callable[[Info], Graph]] = {
    "demo": demo,
    "quick_start": quick_start,
    "trained_weights": trained_weights,
    "keyframes": partial(keyframes, False),
    "loop": partial(keyframes, True),
    "join_videos": join_videos,
    "vtg_morph": partial(
        vtg, "One object turns into another of its kind.", captions("a photo of a cat", "a photo of a dog")
    ),
    "vtg_blend": partial(vtg, "Two unrelated things blend through a hybrid.", captions("a lion", "a truck")),
    "vtg_motion": partial(vtg, "The motion between two moments of one scene.", {"Prompt": "a person rides a bicycle"}),
    "vtg_scene": partial(vtg, "One scene gives way to another.", captions("a forest at dawn", "a city at night")),
    "egoin_action": partial(egoin, True),
    "egoin_typed_plan": partial(egoin, False),
    **wan.WORKFLOWS,
}


def main(url: str = "http://127.0.0.1:8188", output: str | Path = Path(__file__).parent) -> None:
    with urlopen(f"{url}/object_info") as reply:
        info = json.load(reply)
    Path(output, "api").mkdir(exist_ok=True)
    for name, build in WORKFLOWS.items():
        graph = build(info)
        for path, content in ((f"{name}.json", graph.editor()), (f"api/{name}.json", graph.api())):
            Path(output, path).write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
