"""From a file of weights to a function of a clip (T, H, W, 3). Every weight must be in the file."""

import hashlib
import math
from collections.abc import Callable
from importlib.resources import files
from io import BytesIO
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

from ..clips.fit import cover, resize, same_area, size_of
from ..models.dynamicrafter.towers import MEAN, STD

Extractor = Callable[[Tensor], Tensor]
DINOV2_PATCH = 14
SQUARE = (224, 224)
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
OPENAI = (MEAN, STD)
BATCH = 4
I3D_FRAMES = 9
INCEPTION_SHA256 = "6726825d0af5f729cebd5821db510b11b1cfad8faad88a03f1befd49fb9129b2"
LPIPS_SHA256 = "a78928a0af1e5f0fcb1f3b9e8f8c3a2a5a3de244d830ad5c1feddc79b8432868"


def planes(clip: Tensor, statistics: tuple[tuple[float, ...], ...]) -> Tensor:
    """(T, 3, H, W), normalised."""
    mean, deviation = torch.tensor(statistics)
    return ((clip - mean) / deviation).movedim(-1, 1)


def _framewise(network: Extractor, prepare: Extractor, device: torch.device) -> Extractor:
    return lambda clip: torch.cat([network(prepare(some).to(device)).cpu() for some in clip.split(BATCH)])


def dinov2_grid(size: tuple[int, int]) -> tuple[int, int]:
    """The rows and columns of patches for a frame: at the area of 224 x 224, enlarged no more than twice."""
    width, height = same_area(size, min(SQUARE, (2 * size[0], 2 * size[1]), key=math.prod), DINOV2_PATCH)
    return height // DINOV2_PATCH, width // DINOV2_PATCH


def dinov2(folder: Path, device: torch.device) -> Extractor:
    """(T, patches, D), of the whole frame."""
    from transformers import Dinov2Model

    model, report = Dinov2Model.from_pretrained(folder, use_safetensors=True, output_loading_info=True)
    if report["missing_keys"]:
        raise ValueError(f"it lacks {min(report['missing_keys'])}")
    model.to(device)

    def prepare(clip: Tensor) -> Tensor:
        rows, columns = dinov2_grid(size_of(clip))
        return planes(resize(clip, (columns * DINOV2_PATCH, rows * DINOV2_PATCH)), IMAGENET)

    return _framewise(lambda batch: model(batch).last_hidden_state[:, 1:], prepare, device)


def dino(file: Path, device: torch.device) -> Extractor:
    """(T, 768)."""
    import timm
    from accelerate import init_empty_weights

    with init_empty_weights():
        model = timm.create_model("vit_base_patch16_224", num_classes=0)
    model.load_state_dict(load_file(file), assign=True)
    return _framewise(model.eval().to(device), lambda clip: planes(cover(clip, SQUARE), IMAGENET), device)


def clip(file: Path, device: torch.device) -> Extractor:
    """(T, 512)."""
    from open_clip import CLIP, get_model_config

    with torch.device("meta"):
        model = CLIP(**get_model_config("ViT-B-32-quickgelu")).visual
    model.load_state_dict(_part(file, "visual."), assign=True)
    return _framewise(model.eval().to(device), lambda clip: planes(cover(clip, SQUARE), OPENAI), device)


def lpips(file: Path, device: torch.device) -> Extractor:
    """(T - 1,): the distance from each frame to the next. torchmetrics ships LPIPS's linear layers."""
    from torchmetrics.functional.image.lpips import _LPIPS

    # Both flags only stop the libraries' own loading: every weight is then filled here.
    model, features = _LPIPS(pretrained=False, net="vgg", pnet_rand=True), _part(file, "features.")
    model.net.load_state_dict({key: features[key.partition(".")[2]] for key in model.net.state_dict()})
    linear = _unpickled((files("torchmetrics.functional.image") / "lpips_models/vgg.pth").read_bytes(), LPIPS_SHA256)
    for index, layer in enumerate(model.lins):
        layer.load_state_dict({key: linear[f"lin{index}.{key}"] for key in layer.state_dict()})
    model.to(device)

    def distances(clip: Tensor) -> Tensor:
        frames = clip.movedim(-1, 1).to(device)
        pairs = zip(frames[:-1].split(BATCH), frames[1:].split(BATCH), strict=True)
        return torch.cat([model(a, b, normalize=True).flatten() for a, b in pairs]).cpu()

    return distances


def inception(file: Path, device: torch.device) -> Extractor:
    """(T, 2048), as torchmetrics' FID takes them."""
    from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

    checked = BytesIO()  # the library would run any code in the file itself
    torch.save(_unpickled(file.read_bytes(), INCEPTION_SHA256), checked)
    checked.seek(0)
    model = FeatureExtractorInceptionV3("inception-v3-compat", ["2048"], checked).to(device)
    return _framewise(lambda batch: model(batch)[0], lambda clip: clip.movedim(-1, 1).mul(255).round().byte(), device)


def i3d(file: Path, device: torch.device) -> Extractor:
    """(1, 400)."""
    from torch.jit._serialization import load  # torch 2.16 has it under no public name

    model = load(file, device).eval()

    def features(clip: Tensor) -> Tensor:
        video = (2 * cover(clip, SQUARE) - 1).movedim(-1, 0)[None].contiguous().to(device)
        return model(video, rescale=False, resize=False, return_features=True).cpu()

    if (shape := tuple(features(torch.zeros(I3D_FRAMES, *SQUARE, 3)).shape)) != (1, 400):
        raise ValueError(f"it gives features of {shape}, not of 400 classes")
    return features


def _unpickled(stored: bytes, published: str) -> dict[str, Tensor]:
    """Under torch's guard against code, unless the bytes are the published file itself, by its SHA-256.

    From torch 2.16 the guard refuses every file in the format from before torch 1.6.
    """
    return torch.load(BytesIO(stored), "cpu", weights_only=hashlib.sha256(stored).hexdigest() != published)


def _part(file: Path, prefix: str) -> dict[str, Tensor]:
    with safe_open(file, "pt") as stored:
        keys = stored.keys()
        return {key.removeprefix(prefix): stored.get_tensor(key).float() for key in keys if key.startswith(prefix)}
