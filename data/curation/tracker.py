"""Masks of boxed objects through a clip, by SAM 2's video model in transformers."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors import SafetensorError
from torch import Tensor

from ...clips.fit import size_of
from ...errors import InbetweenError, finite
from ...models.devices import native_bf16
from ...models.egoin.packages import require
from ..manifest import Box


def sam_folder(source: str) -> Path:
    """The folder `source`, or the download of the model with that name on Hugging Face."""
    from huggingface_hub import snapshot_download

    require("transformers")
    remedy = "Name a model such as facebook/sam2.1-hiera-tiny or a folder that holds one, or add --no-masks."
    folder = Path(source)
    try:
        if not folder.is_dir():
            folder = Path(snapshot_download(source, allow_patterns=["config.json"]))
        if (kind := json.loads((folder / "config.json").read_bytes())["model_type"]) != "sam2_video":
            raise InbetweenError(f"{source} is a {kind} model, and not SAM 2 for video. {remedy}")
        if not Path(source).is_dir():
            folder = Path(snapshot_download(source, allow_patterns=["*.json", "*.safetensors"]))
    except InbetweenError:
        raise
    except Exception as error:  # the hub's errors have no common base
        raise InbetweenError(f"SAM 2 can't be had from {source} ({type(error).__name__}). {remedy}") from error
    return folder


class Tracker:
    def __init__(self, folder: Path, device: torch.device | str = "cpu") -> None:
        from transformers import Sam2VideoModel, Sam2VideoProcessor

        self.device = torch.device(device)
        self.dtype = torch.bfloat16 if native_bf16(self.device) else torch.float32
        remedy = "Download all of the model's files again, with its weights as safetensors."
        try:
            self.processor = Sam2VideoProcessor.from_pretrained(folder)
            model, report = Sam2VideoModel.from_pretrained(
                folder, use_safetensors=True, dtype=self.dtype, use_kernels=False, output_loading_info=True
            )
        except (OSError, ValueError, SafetensorError) as error:
            raise InbetweenError(f"SAM 2 in {folder} can't be loaded ({error}). {remedy}") from error
        if missing := report["missing_keys"]:
            raise InbetweenError(f"SAM 2 in {folder} lacks weights, such as {min(missing)}. {remedy}")
        self.model = model.to(self.device).eval()

    def __call__(self, frames: Tensor, first: Sequence[Box], last: Sequence[Box]) -> Tensor:
        """(T, H, W), true on any object. One that only the last frame has a box for is tracked backwards."""
        arrivals = [box for box in last if box.name not in {known.name for known in first}]
        masks = torch.zeros(frames.shape[:3], dtype=torch.bool)
        if first:
            masks |= self._onwards(frames, first)
        if arrivals:
            masks |= self._onwards(frames.flip(0), arrivals).flip(0)
        return masks

    @torch.inference_mode()
    def _onwards(self, frames: Tensor, boxes: Sequence[Box]) -> Tensor:
        width, height = size_of(frames)
        session = self.processor.init_video_session(
            video=frames.mul(255).round().byte().movedim(-1, 1),
            inference_device=self.device,
            dtype=self.dtype,
        )
        corners = torch.tensor([box.sides for box in boxes]) * torch.tensor([width, height] * 2)
        self.processor.add_inputs_to_inference_session(
            session, frame_idx=0, obj_ids=list(range(len(boxes))), input_boxes=[corners.tolist()]
        )
        masks = []
        for output in self.model.propagate_in_video_iterator(session, start_frame_idx=0):
            logits = F.interpolate(finite(output.pred_masks.float(), "SAM 2"), (height, width), mode="bilinear")
            masks.append((logits[:, 0] > 0).any(0).cpu())
        return torch.stack(masks)
