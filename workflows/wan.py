"""The workflows for Wan 2.2. Models and sampler settings are those of ComfyUI's first-and-last-frame template."""

from dataclasses import dataclass
from typing import Any

from graph import Graph, Node

Info = dict[str, Any]
FILES = "https://huggingface.co/Comfy-Org/Wan_2.2_ComfyUI_Repackaged/resolve/main/split_files"
OLDER_FILES = "https://huggingface.co/Comfy-Org/Wan_2.1_ComfyUI_repackaged/resolve/main/split_files"
EXPERTS = ("high", "low")
STEPS, SWITCH, SHIFT, LENGTH, FRAME_RATE = 4, 2, 5, 81, 16
SET_UP = (
    "\n\n**Models:** the six files of ComfyUI's Wan 2.2 first-and-last-frame template, which offer themselves for "
    "download. Without its four-step LoRAs, use 20 steps with the switch at 10, cfg 4 and shift 8."
    "\n\nThe Inbetween nodes have not been tuned on released Wan weights: see docs/wan.md."
)


@dataclass
class Loaded:
    experts: list[Node]
    clip: Node
    vae: Node


def loaded(graph: Graph) -> Loaded:
    def load(kind: str, widget: str, folder: str, stem: str, root: str = FILES, **inputs: Any) -> Node:
        name = f"{stem}.safetensors"
        node = graph.add("Load Wan", kind, **{widget: name}, **inputs)
        node.properties["models"] = [{"name": name, "url": f"{root}/{folder}/{name}", "directory": folder}]
        return node

    experts = []
    for expert in EXPERTS:
        model = load("UNETLoader", "unet_name", "diffusion_models", f"wan2.2_i2v_{expert}_noise_14B_fp8_scaled")
        lora = f"wan2.2_i2v_lightx2v_4steps_lora_v1_{expert}_noise"
        fast = load("LoraLoaderModelOnly", "lora_name", "loras", lora, model=model[0])
        experts.append(graph.add("Load Wan", "ModelSamplingSD3", f"Shift ({expert} noise)", model=fast[0], shift=SHIFT))
    clip = load("CLIPLoader", "clip_name", "text_encoders", "umt5_xxl_fp8_e4m3fn_scaled", OLDER_FILES, type="wan")
    return Loaded(experts, clip, load("VAELoader", "vae_name", "vae", "wan_2.1_vae"))


def images(graph: Graph, *titles: str) -> list[Node]:
    return [graph.add("Images", "LoadImage", title, image="example.png") for title in titles]


def prompts(graph: Graph, wan: Loaded, texts: dict[str, str]) -> list[Node]:
    """The negative prompt comes last."""
    titled = texts | {"Negative prompt": ""}
    return [graph.add("Describe", "CLIPTextEncode", key, clip=wan.clip[0], text=text) for key, text in titled.items()]


def settings(graph: Graph, group: str, wan: Loaded, **inputs: Any) -> Node:
    high, low = wan.experts
    return graph.add(group, "InbetweenWanSettings", model=high[0], low_noise_model=low[0], **inputs)


def conditioned(graph: Graph, wan: Loaded, ends: list[Node], texts: list[Node]) -> tuple[Node, Node]:
    """The fitted images, and the stock conditioning on them."""
    given = {"first_image": ends[0][0], "last_image": ends[1][0]}
    fitted = graph.add("Encode", "InbetweenFitImages", model=wan.experts[0][0], **given)
    size = graph.add("Encode", "GetImageSize", image=fitted[0])
    given = {"positive": texts[0][0], "negative": texts[-1][0], "vae": wan.vae[0], "width": size[0], "height": size[1]}
    given |= {"start_image": fitted[0], "end_image": fitted[1]}
    return fitted, graph.add("Encode", "WanFirstLastFrameToVideo", length=LENGTH, **given)


def finished(graph: Graph, wan: Loaded, ends: list[Node], latent: Node, **inputs: Any) -> Graph:
    frames = graph.add("Finish", "VAEDecode", samples=latent[0], vae=wan.vae[0])
    given = {"clip": frames[0], "first_image": ends[0][0], "last_image": ends[1][0]}
    clip = graph.add("Finish", "InbetweenFinishClip", **given | inputs)
    graph.add("Finish", "InbetweenSaveClip", frames=clip[0], frame_rate=FRAME_RATE)
    return graph


def action(info: Info) -> Graph:
    note = (
        "An action in timed steps, on Wan.\n\nPick the images before and after it, and write the **instruction** in "
        "the planner. Qwen2.5-VL (17 GB, downloaded once) plans the steps. To type them yourself, put **Write Plan** "
        "in the planner's place."
    )
    graph = Graph(info, note + SET_UP)
    wan, ends = loaded(graph), images(graph, "First image", "Last image")
    fitted, clip = conditioned(graph, wan, ends, prompts(graph, wan, {"Prompt (the plan replaces it)": ""}))
    given = {"instruction": "put the box in the microwave", "first_image": fitted[0], "last_image": fitted[1]}
    plan = graph.add("Plan", "InbetweenTransitionPlanner", **given)
    graph.add("Plan", "InbetweenPreviewPlan", plan=plan[0])
    high, low = wan.experts
    given = {"model": high[0], "clip": wan.clip[0], "positive": clip[0], "plan": plan[0]}
    text = graph.add("Plan", "InbetweenFrameConditionEncoder", **given)
    both = {"positive": text[0], "negative": clip[1], "steps": STEPS, "cfg": 1}
    both |= {"sampler_name": "euler", "scheduler": "simple"}
    given = {"model": high[0], "latent_image": clip[2], "end_at_step": SWITCH, "return_with_leftover_noise": "enable"}
    early = graph.add("Sample", "KSamplerAdvanced", "High noise", **both | given)
    given = {"model": low[0], "latent_image": early[0], "start_at_step": SWITCH, "add_noise": "disable"}
    late = graph.add("Sample", "KSamplerAdvanced", "Low noise", **both | given)
    return finished(graph, wan, ends, late, plan=plan[0])


def morph(info: Info) -> Graph:
    note = (
        "One thing turns into another, on Wan.\n\nPick two images and rewrite the captions. To turn one style or "
        "character into another, choose their LoRAs under **Blend LoRAs**, for each expert."
    )
    graph = Graph(info, note + SET_UP)
    wan, ends = loaded(graph), images(graph, "First image", "Last image")
    texts = prompts(graph, wan, {"First caption": "a photo of a cat", "Last caption": "a photo of a dog"})
    fitted, clip = conditioned(graph, wan, ends, texts)
    captions = {"first_caption": texts[0][0], "last_caption": texts[1][0]}
    text = graph.add("Encode", "InbetweenTextSlerp", positive=clip[0], **captions)

    both, inversions = settings(graph, "Invert", wan), []
    for slot in range(2):
        end = graph.add("Invert", "InbetweenEncodeEndpoint", image=fitted[slot], caption=texts[slot][0], vae=wan.vae[0])
        inversions.append(graph.add("Invert", "InbetweenDDIMInversion", model=both[0], endpoint=end[0], steps=STEPS))
    noise = graph.add("Invert", "InbetweenSlerpNoise", first=inversions[0][0], last=inversions[1][0])

    blends = []
    for expert, model in zip(EXPERTS, wan.experts, strict=True):
        first, last = (
            graph.add("Blend LoRAs", "InbetweenLoadLora", f"{end} LoRA ({expert} noise)", lora="none")
            for end in ("First", "Last")
        )
        blends.append(graph.add("Blend LoRAs", "InbetweenLoraBlender", model=model[0], first=first[0], last=last[0]))

    sigmas = graph.add("Sample", "BasicScheduler", model=wan.experts[0][0], scheduler="simple", steps=STEPS)
    split = graph.add("Sample", "SplitSigmas", sigmas=sigmas[0], step=SWITCH)
    latent, starts = clip[2], (noise, graph.add("Sample", "DisableNoise"))
    for slot, (blend, start) in enumerate(zip(blends, starts, strict=True)):
        guider = graph.add("Sample", "CFGGuider", model=blend[0], positive=text[0], negative=clip[1], cfg=1)
        given = {"noise": start[0], "guider": guider[0], "sampler": noise[1], "sigmas": split[slot]}
        sampled = graph.add("Sample", "SamplerCustomAdvanced", latent_image=latent, **given)
        latent = sampled[0]
    return finished(graph, wan, ends, sampled)


def keyframes(info: Info) -> Graph:
    note = (
        "One clip through any number of images, on Wan.\n\nPick the images. In each **Keyframe**, say what happens on "
        "the way to the next, and for how many frames: any number will do. Turn on **loop** to return to the first."
    )
    graph = Graph(info, note + SET_UP)
    wan, chain = loaded(graph), {}
    for image in images(graph, "Image 1", "Image 2", "Image 3"):
        chain = {"previous": graph.add("Keyframes", "InbetweenKeyframe", image=image[0], frames=LENGTH, **chain)[0]}
    model = settings(graph, "Generate", wan, negative=prompts(graph, wan, {})[0][0])
    given = {"model": model[0], "clip": wan.clip[0], "vae": wan.vae[0], "keyframes": chain["previous"]}
    clip = graph.add("Generate", "InbetweenKeyframeClip", frame_rate=FRAME_RATE, **given)
    graph.add("Save", "InbetweenSaveClip", frames=clip[0], frame_rate=clip[1])
    return graph


WORKFLOWS = {"wan_action": action, "wan_morph": morph, "wan_keyframes": keyframes}
