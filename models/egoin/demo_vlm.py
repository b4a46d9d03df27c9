"""The `demo` VLM: transformers' real Qwen VL classes at a tiny size, with seeded random weights."""

import json
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import torch

from . import planner
from .packages import require
from .plan import Plan, Step

CONTROL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>"]
CONTROL += ["<|image_pad|>", "<|video_pad|>"]
WIDTH = 64
WORDS = (
    'the hand opens closes takes out puts in pushes touches the box ball block, then "box" "ball" "block" "an open '
    '"a closed red yellow green cyan blue purple box with a ball beside it, and a near far block'
)
"""Those of the demo world's actions, which get a token each."""

# Renders what Qwen2.5-VL's does, for turns of text and images.
TEMPLATE = """
{%- set turns = messages if messages[0].role == 'system'
    else [{'role': 'system', 'content': 'You are a helpful assistant.'}] + messages -%}
{%- for turn in turns -%}
    {{- '<|im_start|>' ~ turn.role ~ '\\n' -}}
    {%- for part in ([{'type': 'text', 'text': turn.content}] if turn.content is string else turn.content) -%}
        {{- part.text if part.type == 'text' else '<|vision_start|><|image_pad|><|vision_end|>' -}}
    {%- endfor -%}
    {{- '<|im_end|>\\n' -}}
{%- endfor -%}
{{- '<|im_start|>assistant\\n' if add_generation_prompt else '' -}}
"""


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    write_tiny_qwen(Path(scratch.name) / "demo")
    return scratch


def demo_folder() -> Path:
    """Written once in each process."""
    return Path(_scratch().name) / "demo"


def write_tiny_qwen(folder: Path, seed: int = 0, family: str = "2.5") -> Path:
    """Writes a Qwen2.5-VL, or with `family` "3" a Qwen3-VL, and returns `folder`. Its plans are gibberish."""
    require("transformers")
    import transformers as hf

    tokenizer = _tokenizer()
    ids = dict(zip(CONTROL, tokenizer.convert_tokens_to_ids(CONTROL), strict=True))
    text = {
        "vocab_size": len(tokenizer) + 21,  # padded beyond the tokenizer, as the released models' is
        "hidden_size": WIDTH,
        "intermediate_size": 2 * WIDTH,
        "initializer_range": WIDTH**-0.5,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "rope_scaling": {"rope_type": "default", "mrope_section": [2, 3, 3]},
        "bos_token_id": ids["<|endoftext|>"],
        "eos_token_id": ids["<|im_end|>"],
    }
    vision: dict[str, Any] = {
        "depth": 2,
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_heads": 2,
        "out_hidden_size": WIDTH,
    }
    vision["initializer_range"] = WIDTH**-0.5
    tokens = {
        "image_token_id": ids["<|image_pad|>"],
        "video_token_id": ids["<|video_pad|>"],
        "vision_start_token_id": ids["<|vision_start|>"],
        "vision_end_token_id": ids["<|vision_end|>"],
    }
    if family == "3":
        vision |= {"deepstack_visual_indexes": [0], "num_position_embeddings": 16}
        config = hf.Qwen3VLConfig(text_config=text | {"head_dim": 16}, vision_config=vision, **tokens)
        images = hf.Qwen2VLImageProcessor(patch_size=16)
        processor = hf.Qwen3VLProcessor(images, tokenizer, hf.Qwen3VLVideoProcessor(), TEMPLATE)
    else:
        vision |= {"fullatt_block_indexes": [1]}
        config = hf.Qwen2_5_VLConfig(text_config=text, vision_config=vision, **tokens)
        processor = hf.Qwen2_5_VLProcessor(hf.Qwen2VLImageProcessor(), tokenizer, hf.Qwen2VLVideoProcessor(), TEMPLATE)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        hf.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def _tokenizer() -> Any:
    """Qwen's byte-level kind, with the words of the planner's prompts as tokens, which keeps them short."""
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers
    from transformers import AddedToken, Qwen2TokenizerFast

    plan = Plan((Step("a hand opens the door", 0, 1),), "put the box in the microwave")
    replies = [
        planner.states_reply(plan),
        planner.steps_reply(plan),
        planner.STATES_SCHEMA,
        planner.steps_schema(),
    ]
    bpe = Tokenizer(models.BPE())
    bpe.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False)
    bpe.train_from_iterator(
        [planner.states_prompt(plan), planner.steps_prompt(plan), json.dumps(replies), WORDS], trainer
    )
    with tempfile.TemporaryDirectory() as scratch:
        bpe.model.save(scratch)
        tokenizer = Qwen2TokenizerFast.from_pretrained(scratch, eos_token="<|im_end|>")
    tokenizer.add_tokens([AddedToken(token, special=True) for token in CONTROL], special_tokens=True)
    return tokenizer
