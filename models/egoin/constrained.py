"""Decoding under a JSON schema: llguidance says which tokens may come next, so every reply parses."""

import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ...errors import InbetweenError, finite
from ...progress import Track, silent
from .vlm import MAX_TOKENS, TEMPERATURE, Schema
from .waiting import ticks

# The spacing of `json.dumps`, so that a reply is written as it is teacher-forced and trained.
_SPACING: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class JsonDecoder:
    """Wraps any of transformers' generating models."""

    def __init__(self, model: Any, tokenizer: Any, track: Track = silent) -> None:
        from llguidance.hf import from_tokenizer
        from transformers import GenerationConfig

        self.model, self.track = model, track
        # Qwen's language head has more rows than its tokenizer has tokens.
        self.vocabulary = from_tokenizer(tokenizer, n_vocab=model.config.get_text_config().vocab_size)
        # The checkpoint's own settings would add a repetition penalty and narrow the sampling to one token.
        end = tokenizer.eos_token_id
        model.generation_config = GenerationConfig(eos_token_id=end, pad_token_id=end)

    def __call__(self, inputs: Mapping[str, Tensor], schema: Schema, seed: int = 0) -> Any:
        """The parsed reply to one tokenised conversation."""
        from llguidance import LLMatcher

        grammar = LLMatcher.grammar_from_json_schema(schema, overrides=_SPACING)
        matcher = LLMatcher(self.vocabulary, grammar, log_level=0)
        generator, progress = torch.Generator().manual_seed(seed % 2**64), ticks(self.track, "Asking the VLM")
        reply: list[int] = []

        def choose(_: Tensor, scores: Tensor) -> Tensor:
            next(progress)
            allowed = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8) > 0
            if matcher.is_error():
                raise InbetweenError(f"The VLM can't follow this schema ({matcher.get_error()}). Simplify it.")
            logits = finite(scores[0].float().cpu(), "The VLM").masked_fill(~allowed, -torch.inf)
            if seed:
                token = int((logits / TEMPERATURE).softmax(0).multinomial(1, generator=generator))
            else:
                token = int(logits.argmax())
            if token != self.vocabulary.eos_token:
                matcher.consume_token(token)
                reply.append(token)
            only = torch.full_like(scores, -torch.inf)
            only[0, token] = 0
            return only

        self.model.generate(**inputs, logits_processor=[choose], max_new_tokens=MAX_TOKENS)
        if not matcher.is_accepting():
            raise InbetweenError(f"The VLM's reply was cut off at {MAX_TOKENS} tokens. Ask it for less.")
        return json.loads(self.vocabulary.decode_bytes(reply))
