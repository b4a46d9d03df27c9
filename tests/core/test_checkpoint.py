import pytest
import torch
from safetensors.torch import load_file, save_file

from comfyui_inbetween.cli.model import open_pipeline
from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.dynamicrafter.checkpoint import TEXT, UNET, VAE, VISION, Checkpoint
from support.checkpoints import Marks, small_tensors
from support.clips import condition, predict


@pytest.fixture
def tensors(small_checkpoint):
    return load_file(small_checkpoint)


def opened(tensors, folder, **options):
    save_file(tensors, folder / "model.safetensors")
    return open_pipeline(str(folder / "model.safetensors"), device="cpu", **options)


def without(tensors, *prefixes):
    return {key: value for key, value in tensors.items() if not key.startswith(prefixes)}


def test_the_official_pickle_loads_with_its_buffers_and_extra_keys(tensors, tmp_path, small_pipeline):
    stored = torch.nn.Module().state_dict()  # an OrderedDict with an attribute, as Lightning saves it
    stored |= {key: value.float() for key, value in tensors.items()}
    stored |= {
        "scale_arr": torch.full((1400,), 0.7),
        "betas": torch.ones(1000),
        f"{VAE}decoder.extra": torch.ones(1),
    }
    about = {"epoch": 0, "global_step": 3, "pytorch-lightning_version": "1.9.3", "loops": {"fit_loop": {}}}
    torch.save({"state_dict": stored, **about}, tmp_path / "model.ckpt")
    backbone = open_pipeline(str(tmp_path / "model.ckpt"), device="cpu").backbone
    assert torch.equal(predict(backbone, condition()), predict(small_pipeline.backbone, condition()))


def test_identity_survives_rounding_and_tells_models_apart(tensors):
    identity = Checkpoint("a", tensors, {}).profile.identity
    assert Checkpoint("b", {key: value.bfloat16() for key, value in tensors.items()}, {}).profile.identity == identity
    assert Checkpoint("c", small_tensors("other"), {}).profile.identity != identity


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    torch.save({"state_dict": Marks(tmp_path / "ran")}, tmp_path / "model.ckpt")
    with pytest.raises(InbetweenError, match="could run code"):
        Checkpoint.read(tmp_path / "model.ckpt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["model.ckpt", "model.safetensors"])
@pytest.mark.parametrize("kept", [0, 0.001, 0.9])
def test_a_cut_off_file_is_named(tensors, tmp_path, name, kept):
    (torch.save if name.endswith("ckpt") else save_file)(without(tensors, UNET), tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(InbetweenError, match=f"{name} is cut off"):
        Checkpoint.read(tmp_path / name)


@pytest.mark.parametrize(
    ("dropped", "message"),
    [
        (f"{UNET}init_attn", "not a DynamiCrafter checkpoint"),
        (f"{UNET}output_blocks.3", "incomplete: its network lacks output_blocks.3"),
        (f"{UNET}input_blocks.1.2", "incomplete: its network lacks input_blocks.1.2"),
        (f"{VAE}decoder.up.2", "incomplete: its VAE lacks"),
        (f"{VAE}decoder.conv_out", "incomplete: its VAE lacks"),
        (f"{TEXT}ln_final", "incomplete: its text encoder lacks ln_final"),
        (VISION, "has no image encoder.*--clip"),
    ],
)
def test_a_missing_part_is_named(tensors, tmp_path, dropped, message):
    with pytest.raises(InbetweenError, match=message):
        opened(without(tensors, dropped), tmp_path)


def test_the_1024_model_and_a_wrong_shape_are_refused(tensors, tmp_path):
    with pytest.raises(InbetweenError, match="DynamiCrafter-1024"):
        opened(tensors | {"scale_arr": torch.full((1400,), 0.3).bfloat16()}, tmp_path)
    with pytest.raises(InbetweenError, match=r"out.0.bias in its network is \(3,\)"):
        opened(tensors | {f"{UNET}out.0.bias": torch.ones(3)}, tmp_path)


def test_a_pruned_file_takes_its_towers_from_open_clip(tensors, tmp_path, small_pipeline):
    names = {TEXT: "", VISION: "visual."}
    towers = {
        new + key.removeprefix(old): w
        for old, new in names.items()
        for key, w in tensors.items()
        if key.startswith(old)
    }
    save_file(towers, tmp_path / "clip.safetensors")
    encoders = opened(without(tensors, TEXT, VISION), tmp_path, clip=tmp_path / "clip.safetensors").encoders
    assert torch.equal(encoders.text("a fox").tokens, small_pipeline.encoders.text("a fox").tokens)
