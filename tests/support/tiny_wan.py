"""A tiny Wan with seeded random weights, made of the host's own classes.

In a server's custom_nodes, this file writes the models for the stock loaders and adds one node. The stock loader
knows UMT5 only at its XXL size, so that node builds the host's UMT5 with a smaller configuration.
"""

import io as streams
import json
from pathlib import Path

import comfy.ldm.wan.model
import comfy.ldm.wan.vae
import comfy.ops
import comfy.sd
import comfy.supported_models_base
import comfy.text_encoders.wan
import folder_paths
import sentencepiece
import torch
from comfy_api.latest import ComfyExtension, io
from safetensors.torch import save_file

TEXT_WIDTH = 32
SHAPE = {"dim": 128, "ffn_dim": 96, "num_heads": 1, "num_layers": 2, "in_dim": 36, "text_dim": TEXT_WIDTH}
LAYERS = [f"{attention}.{part}" for attention in ("self_attn", "cross_attn") for part in "qkvo"] + ["ffn.0", "ffn.2"]


def seeded_weights(module, seed):
    generator, weights = torch.Generator().manual_seed(seed), {}
    for key, like in module.state_dict().items():
        noise = torch.randn(like.shape, generator=generator)
        if key.endswith("gamma") or (key.endswith("weight") and like.ndim == 1):
            weights[key] = 1 + 0.1 * noise
        else:
            weights[key] = noise * (like[0].numel() ** -0.5 if like.ndim > 1 else 0.1)
    return weights


def network(device="meta", **changes):
    return comfy.ldm.wan.model.WanModel(**SHAPE | changes, device=device, operations=comfy.ops.disable_weight_init)


def write_model(path, seed, **changes):
    """Wan 2.2's layout. With model_type="i2v" it is Wan 2.1's, which also reads image tokens."""
    config = json.dumps({"transformer": {"text_dim": TEXT_WIDTH}})
    save_file(seeded_weights(network(**changes), seed), path, {"config": config})


def write_vae(path):
    with torch.device("meta"):
        vae = comfy.ldm.wan.vae.WanVAE(dim=4, z_dim=16, temperal_downsample=[False, True, True])
    save_file(seeded_weights(vae, 0), path)


def lora_tensors(model, seed, rank, layers=LAYERS, kohya=False):
    """In one of the two common formats. Kohya's has an alpha."""
    generator, tensors = torch.Generator().manual_seed(seed), {}
    for index, block in enumerate(model.blocks):
        for name in layers:
            layer, name = block.get_submodule(name), f"blocks.{index}.{name}"
            down = torch.randn(rank, layer.in_features, generator=generator) * layer.in_features**-0.5
            up = torch.randn(layer.out_features, rank, generator=generator) * 0.5 * rank**-0.5
            if kohya:
                name = "lora_unet_" + name.replace(".", "_")
                tensors |= {f"{name}.lora_down.weight": down, f"{name}.lora_up.weight": up}
                tensors[f"{name}.alpha"] = torch.tensor(rank / 2)
            else:
                tensors |= {f"diffusion_model.{name}.lora_A.weight": down, f"diffusion_model.{name}.lora_B.weight": up}
    return tensors


def write_models(root):
    for folder in ("diffusion_models", "vae", "loras"):
        (root / folder).mkdir(parents=True, exist_ok=True)
    for seed, expert in enumerate(("high", "low")):
        write_model(root / f"diffusion_models/wan_{expert}.safetensors", seed)
    write_vae(root / "vae/wan_vae.safetensors")
    save_file(lora_tensors(network(), 0, 2), root / "loras/wan_fast.safetensors")
    save_file(lora_tensors(network(), 1, 4), root / "loras/wan_first.safetensors")
    save_file(lora_tensors(network(), 2, 3, LAYERS[1:-2], kohya=True), root / "loras/wan_last.safetensors")


def text_encoder():
    """A token for each letter, through one layer."""
    vocabulary = streams.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["the quick brown fox jumps over a lazy dog."]),
        model_writer=vocabulary,
        **{"model_type": "char", "pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "minloglevel": 2},
    )
    config = {"d_model": TEXT_WIDTH, "d_ff": 32, "d_kv": 8, "num_heads": 1, "num_layers": 1, "vocab_size": 64}
    clip = comfy.sd.CLIP(
        comfy.supported_models_base.ClipTarget(comfy.text_encoders.wan.WanT5Tokenizer, comfy.text_encoders.wan.te()),
        tokenizer_data={"spiece_model": vocabulary.getvalue()},
        model_options={"umt5xxl_model_config": config, "dtype": torch.float32},
    )
    transformer = clip.cond_stage_model.umt5xxl.transformer
    transformer.load_state_dict(seeded_weights(transformer, 0))
    return clip


class TinyUMT5(io.ComfyNode):
    @classmethod
    def define_schema(cls):
        return io.Schema(node_id="TinyUMT5", outputs=[io.Clip.Output()])

    @classmethod
    def execute(cls):
        return io.NodeOutput(text_encoder())


class TinyWan(ComfyExtension):
    async def get_node_list(self):
        return [TinyUMT5]


async def comfy_entrypoint():
    write_models(Path(folder_paths.models_dir))
    return TinyWan()
