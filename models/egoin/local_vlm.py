"""Qwen2.5-VL and Qwen3-VL in this process, through transformers and qwen-vl-utils."""

import gc
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, cast

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from torch import Tensor

from ...errors import InbetweenError
from ...pixels import to_image
from ...progress import Track, silent
from ..devices import native_bf16
from ..weights_file import Weights
from .constrained import JsonDecoder
from .packages import require
from .qwen_files import qwen_folder
from .transition_vlm import Branch, TransitionVlm
from .vlm import BranchName, Schema, user_turn

IMAGE_TOKENS = 512
"""The most that one image is given: about 850 x 480 pixels on Qwen2.5-VL."""
_PROMPT = "\0"


class LocalVlm:
    def __init__(self, name: str, model: Any, processor: Any, track: Track = silent) -> None:
        self.name, self.model, self.processor = name, model, processor
        self.decoder = JsonDecoder(model, processor.tokenizer, track)
        self.tuning: TransitionVlm | None = None
        # Signs survive any float type, and embeddings are never quantised.
        signs = model.get_input_embeddings().weight[:64].signbit().cpu().numpy()
        family = type(model.config).model_type  # in transformers 4.57 an instance may give its text model's
        self.base = f"{family}-{signs.shape[1]}-{hashlib.sha256(signs.tobytes()).hexdigest()[:12]}"

    @property
    def reader(self) -> str:
        """Names what its hidden states come from: the base, and any tuning."""
        if self.tuning is None:
            return self.base
        head = self.tuning.get_parameter("state.head.up.weight").detach()
        return f"{self.base} with planner weights {hashlib.sha256(head[:64].cpu().numpy().tobytes()).hexdigest()[:8]}"

    def ask(
        self,
        images: Sequence[Tensor],
        prompt: str,
        schema: Schema,
        *,
        seed: int = 0,
        branch: BranchName | None = None,
    ) -> Any:
        with self.branch(branch):
            return self.decoder(self.inputs(images, prompt), schema, seed)

    def branch(self, name: BranchName | None) -> AbstractContextManager[None]:
        """Inside it, `model` runs with that half of TransitionVLM, if one is loaded."""
        return cast(Branch, self.tuning[name]).attached(self.model) if self.tuning and name else nullcontext()

    def tokenize(self, text: str) -> tuple[list[int], list[tuple[int, int]]]:
        """Token ids, and the characters that each covers. A control token's name in `text` stays text."""
        tokens = self.processor.tokenizer(
            text, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True
        )
        return tokens["input_ids"], tokens["offset_mapping"]

    def inputs(self, images: Sequence[Tensor], prompt: str, reply: Sequence[int] = ()) -> dict[str, Tensor]:
        """The model's arguments for one conversation, which ends with the tokens of `reply`."""
        turn = user_turn([{"type": "image"}] * len(images), _PROMPT)
        chat = self.processor.apply_chat_template([turn], tokenize=False, add_generation_prompt=True)
        before, after = chat.split(_PROMPT)
        pictures = [self._resized(image) for image in images] or None
        inputs = dict(self.processor(text=[before], images=pictures, do_resize=False, return_tensors="pt"))

        closing = self.processor.tokenizer.encode(after, add_special_tokens=False)
        rest = torch.tensor([[*self.tokenize(prompt)[0], *closing, *reply]])
        inputs["input_ids"] = torch.cat([inputs["input_ids"], rest], 1)
        inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
        if "mm_token_type_ids" in inputs:
            inputs["mm_token_type_ids"] = F.pad(inputs["mm_token_type_ids"], (0, rest.shape[1]))
        return {key: tensor.to(self.model.device) for key, tensor in inputs.items()}

    def _resized(self, image: Tensor) -> Any:
        from qwen_vl_utils import fetch_image

        patch, merge = self.processor.image_processor.patch_size, self.processor.image_processor.merge_size
        request = {"image": to_image(image), "max_pixels": IMAGE_TOKENS * (patch * merge) ** 2}
        try:
            return fetch_image(request, image_patch_size=patch)
        except ValueError as error:
            raise InbetweenError(f"The VLM can't read so thin an image ({error}). Crop it.") from error


@contextmanager
def open_local(
    source: str,
    *,
    device: torch.device | str = "cpu",
    four_bit: bool = False,
    weights: Weights | None = None,
    track: Track = silent,
) -> Iterator[LocalVlm]:
    """The model named `source`, or in that folder. Its memory is given back when the block ends."""
    require("transformers", "accelerate", "qwen-vl-utils", "llguidance", *["bitsandbytes"] * four_bit)
    folder, device = qwen_folder(source, track), torch.device(device)
    held: list[torch.nn.Module] = []
    try:
        model, processor = _load(folder, device, four_bit)
        held.append(model)
        vlm = LocalVlm(Path(source).absolute().name, model, processor, track)
        if weights:
            vlm.tuning = TransitionVlm.from_weights(weights, model, vlm.base)
            held.append(vlm.tuning)
        yield vlm
    except torch.OutOfMemoryError as error:
        raise InbetweenError(
            f"The VLM does not fit on {device}. Load it in 4 bits, choose a smaller one, or use an endpoint."
        ) from error
    finally:
        # Emptied in place, since the caller's variable and any traceback still refer to the model.
        for module in held:
            for parameter in module.parameters():
                parameter.data, parameter.grad = parameter.data.new_empty(0), None
                vars(parameter).clear()  # where 4-bit weights keep their scales
        gc.collect()
        if device.type != "cpu":
            torch.get_device_module(device).empty_cache()


def _load(folder: Path, device: torch.device, four_bit: bool) -> tuple[Any, Any]:
    from transformers import AutoModelForImageTextToText, AutoProcessor, BitsAndBytesConfig

    old_card = _is_old_card(device)
    options: dict[str, Any] = {"dtype": torch.float16 if old_card else "auto", "device_map": {"": device}}
    options["use_kernels"] = False  # or transformers fetches code from the Hub, where `kernels` is installed
    if four_bit:
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=torch.float16 if old_card else torch.bfloat16,
            llm_int8_skip_modules=["model.visual", "lm_head"],
        )
    remedy = "Download all of the model's files again, with its weights as safetensors."
    try:
        processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)
        model, report = AutoModelForImageTextToText.from_pretrained(
            folder, trust_remote_code=False, use_safetensors=True, output_loading_info=True, **options
        )
    except (OSError, ValueError, SafetensorError) as error:
        raise InbetweenError(f"The VLM in {folder} can't be loaded ({error}). {remedy}") from error
    if missing := report["missing_keys"]:
        raise InbetweenError(f"The VLM in {folder} lacks weights, such as {min(missing)}. {remedy}")
    if not processor.chat_template or len(processor.tokenizer) < 256:
        raise InbetweenError(f"The VLM in {folder} lacks its chat template or its vocabulary. {remedy}")
    if old_card:  # the last block of Qwen2.5-VL's vision tower overflows fp16 on some pictures
        model.model.visual.float()
    return model.eval().requires_grad_(False), processor


def _is_old_card(device: torch.device) -> bool:
    return device.type == "cuda" and not native_bf16(device)
