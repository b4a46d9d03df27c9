"""One pass of the host's Wan with text and LoRAs that change by frame.

All is done by hooks that last for the pass, around the host's own layers and attention. A layer that another
node has changed may not reach those hooks, so each block is checked afterwards.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from comfy.patcher_extension import WrappersMP
from torch import Tensor, nn

from ...errors import InbetweenError
from ...models.diffusion.conditions import Text, per_latent
from ...models.diffusion.swaps import computing
from ...models.vtg.blend import LoraBlend
from ..host.conditioning import KEY, PATCHES
from .layout import Layout
from .model import PROFILE, STRIDE, pixel_frames
from .reading import Reading

TEXT = "inbetween_text"
"""In a pass's transformer options: a function from the context and the latent frames to per-frame text."""
OVERRIDE = "optimized_attention_override"
KEYS = re.compile(r"blocks\.\d+\.cross_attn\.[kv](_img)?")
BLENDABLE = re.compile(rf"blocks\.\d+\.(self_attn\.[qkvo]|cross_attn\.[qo]|ffn\.[02])|head\.head|{KEYS.pattern}")
"""The layers whose output can differ by frame."""


def install(options: dict[str, Any]) -> None:
    """Makes passes under these transformer options follow the frames. Doing it twice changes nothing."""
    wrappers = options.get("wrappers", {})
    around = {**wrappers.get(WrappersMP.DIFFUSION_MODEL, {}), KEY: [_follow_frames]}
    options["wrappers"] = {**wrappers, WrappersMP.DIFFUSION_MODEL: around}


def _follow_frames(
    executor: Any,
    x: Tensor,
    timestep: Tensor,
    context: Tensor,
    clip_fea: Tensor | None,
    time_dim_concat: Tensor | None,
    options: dict[str, Any],
    **extras: Any,
) -> Tensor:
    layout = Layout.of(executor.class_obj, x, time_dim_concat, options, extras)
    text = options[TEXT](context, layout.frames) if TEXT in options else Text(context[:, None])
    context = text.tokens.flatten(1, 2).to(x)
    with FramePass(layout, text, options.get(PATCHES, ()), x).applied(executor.class_obj):
        return executor(x, timestep, context, clip_fea, time_dim_concat, options, **extras)


def _changed(name: str) -> InbetweenError:
    return InbetweenError(
        f"Another node has changed how Wan runs {name}, so text and LoRAs can't follow the frames there. "
        "Remove the nodes that patch the model's attention or feed-forward layers, one at a time, to find it."
    )


class FramePass:
    def __init__(self, layout: Layout, text: Text, blends: Sequence[LoraBlend], like: Tensor) -> None:
        self.layout, self.like, self.tokens = layout, like, sum(layout.sizes)
        self.blends: dict[str, list[tuple[LoraBlend, Tensor, Tensor]]] = {}
        for blend in blends:
            gates = blend.for_clip(PROFILE, pixel_frames(layout.frames)).gates[:, 0]
            shares = per_latent(gates, STRIDE).expand(layout.frames, -1)
            placed = (blend, shares.to(like), layout.per_token(shares).to(like))
            for layer in blend.layers:
                self.blends.setdefault(layer, []).append(placed)
        self.own_keys = any(map(KEYS.fullmatch, self.blends))
        _, texts, length, _ = text.tokens.shape
        self.varies = self.own_keys or texts > 1 or text.weights is not None
        weights = torch.eye(texts).expand(layout.frames, -1) if text.weights is None else text.weights[0]
        self.text = Reading.of(layout, text.lengths or [length] * texts, weights, self.own_keys, like)
        self.image: Reading | None = None
        self.values: list[tuple[Tensor, Reading, str]] = []
        """What the value layers gave, by which attention tells the text from the image."""
        self.due: set[str] = set()

    @contextmanager
    def applied(self, network: Any) -> Iterator[None]:
        with ExitStack() as stack:
            layers, keep = {name for name in self.blends if not KEYS.fullmatch(name)}, stack.enter_context
            for name in layers:
                keep(network.get_submodule(name).register_forward_hook(partial(self._blend_tokens, name)))
            for index, block in enumerate(network.blocks):
                prefix, attention = f"blocks.{index}.", block.cross_attn
                due = {name for name in layers if name.startswith(prefix)}
                if f"{prefix}ffn.2" in due and "forward" not in vars(block.ffn):
                    # Newer hosts fuse the activation into the last layer, and then don't call that layer.
                    keep(computing(block.ffn, partial(nn.Sequential.forward, block.ffn)))
                if self.varies:
                    keep(attention.register_forward_pre_hook(self._enter_attention, with_kwargs=True))
                    for part in (part for part in ("k", "v", "k_img", "v_img") if hasattr(attention, part)):
                        name = f"{prefix}cross_attn.{part}"
                        keep(getattr(attention, part).register_forward_hook(partial(self._project, name)))
                        due.add(name)
                keep(block.register_forward_hook(partial(self._check, due)))
                keep(block.register_forward_pre_hook(partial(self._expect, due)))
            yield

    def _expect(self, names: set[str], *_: Any) -> None:
        self.due |= names

    def _check(self, names: set[str], *_: Any) -> None:
        if missed := self.due & names:
            raise _changed(min(missed))

    def _blend_tokens(self, name: str, layer: nn.Module, given: tuple[Tensor], output: Tensor) -> Tensor:
        if output.shape[1] != self.tokens:
            raise _changed(name)
        for blend, _, shares in self.blends[name]:
            factors = blend.factors(name, output)
            output = _raised(output, factors.gated(given[0], shares), factors.up)
        self.due.discard(name)
        return output

    def _enter_attention(self, layer: nn.Module, given: tuple[Tensor, ...], named: dict[str, Any]) -> Any:
        if given[0].shape[1] != self.tokens or "transformer_options" not in named:
            raise _changed("cross-attention")
        # With no image tokens, the host gives the image's layers the text.
        if self.image is None and (length := named.get("context_img_len")):
            everywhere = torch.ones(self.layout.frames, 1)
            self.image = Reading.of(self.layout, [length], everywhere, self.own_keys, self.like)
        options = named["transformer_options"]
        return given, {**named, "transformer_options": {**options, OVERRIDE: partial(self._attend, options)}}

    def _project(self, name: str, layer: nn.Module, given: tuple[Tensor], output: Tensor) -> Tensor:
        """Keys or values. Under a LoRA they differ by frame, and are copied for each."""
        reading = (self.image if name.endswith("_img") else None) or self.text
        if output.shape[1] != reading.length:
            raise _changed(name)
        if reading.copies is not None:
            output = output[:, reading.copies]
            for blend, shares, _ in self.blends.get(name, ()):
                factors = blend.factors(name, output)
                output = _raised(output, factors.gated(given[0], shares[reading.owners], reading.copies), factors.up)
        if name.endswith((".v", ".v_img")):
            self.values.append((output, reading, name))
        else:
            self.due.discard(name)
        return output

    def _attend(
        self,
        options: dict[str, Any],
        attention: Callable[..., Tensor],
        q: Tensor,
        k: Tensor,
        v: Tensor,
        *more: Any,
        **named: Any,
    ) -> Tensor:
        found = [entry[1:] for entry in self.values if entry[0] is v]
        if not found:
            raise _changed("cross-attention")
        reading, name = found[0]
        self.values = [entry for entry in self.values if entry[0] is not v]
        self.due.discard(name)
        chosen = partial(options[OVERRIDE], attention) if OVERRIDE in options else attention
        named["transformer_options"] = options
        return reading.attend(lambda *parts: chosen(*parts, *more, **named), q, k, v)


def _raised(output: Tensor, ranks: Tensor, up: Tensor) -> Tensor:
    """output + ranks up^T, in one product, so that no third tensor of the output's size is made."""
    return torch.addmm(output.flatten(0, 1), ranks.flatten(0, 1), up.T).view(output.shape)
