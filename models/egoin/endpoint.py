"""A VLM behind an OpenAI-compatible server, such as llama.cpp, Ollama or vLLM.

The address and the key come from the environment alone. Workflows travel inside shared videos, so one must
neither hold a key nor be able to choose where a key or a picture is sent.
"""

import base64
import io
import json
import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import requests
from torch import Tensor

from ...errors import InbetweenError
from ...pixels import to_image
from ...progress import Track, silent
from .packages import require
from .plan_text import unfence
from .vlm import MAX_TOKENS, TEMPERATURE, BranchName, Schema, user_turn
from .waiting import wait_for

URL, KEY = "INBETWEEN_VLM_URL", "INBETWEEN_VLM_KEY"
LONGEST_SIDE = 840
TIMEOUT = (10, 600)
"""Seconds to connect, and to reply."""
OPTIONAL = ("max_tokens", "temperature", "seed")
"""Left out for a server that refuses one by name, as OpenAI's does for its reasoning models."""


class EndpointVlm:
    def __init__(self, name: str, track: Track = silent) -> None:
        """`name` is the server's name for the model."""
        require("jsonschema")
        self.name, self.track = name.strip(), track
        self._url, self._key = os.environ.get(URL, "").strip().rstrip("/"), os.environ.get(KEY, "").strip()
        self._refused: set[str] = set()
        if not self._url.startswith(("http://", "https://")):
            raise InbetweenError(
                f"No endpoint is set. Set the environment variable {URL} to its address, such as "
                f"http://localhost:11434/v1, and {KEY} to its key if it has one. Then start again."
            )
        if not self.name:
            raise InbetweenError("The endpoint's model has no name. Give the name that its server lists.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise InbetweenError(f"{KEY} holds characters that no key has. Set it to the key alone.")

    def ask(
        self,
        images: Sequence[Tensor],
        prompt: str,
        schema: Schema,
        *,
        seed: int = 0,
        branch: BranchName | None = None,
    ) -> Any:
        """Some servers ignore the schema, so a reply is checked, and a bad one is sent back once."""
        messages = [user_turn([_image_part(image) for image in images], with_schema(prompt, schema))]
        for _ in range(2):
            request = {
                "model": self.name,
                "messages": messages,
                "max_tokens": MAX_TOKENS,
                "temperature": TEMPERATURE if seed else 0,
                "seed": seed % 2**31,
                "response_format": {
                    "type": "json_schema",
                    "json_schema": {"name": "reply", "schema": schema},
                },
            }
            reply = wait_for(partial(self._complete, request), self.track, "Asking the endpoint")
            try:
                return checked(reply, schema)
            except ValueError as error:
                fault = self._quotable(str(error))
            correction = f"That reply can't be used: {fault}. Reply again, with only the JSON."
            messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": correction}]
        raise InbetweenError(
            f"{self.name} twice gave a reply that can't be used: {fault}. Use a server that enforces JSON "
            "schemas, such as llama.cpp, Ollama or vLLM, or a larger model."
        )

    def _complete(self, request: dict[str, Any]) -> str:
        request = {name: value for name, value in request.items() if name not in self._refused}
        try:
            response = requests.post(
                self._url.removesuffix("/chat/completions") + "/chat/completions",
                json=request,
                auth=self._signed if self._key else None,  # a plain header would give way to one from .netrc
                timeout=TIMEOUT,
                allow_redirects=False,
            )
        except requests.RequestException as error:
            raise InbetweenError(
                f"The endpoint did not answer ({type(error).__name__}). Start its server, or correct {URL}."
            ) from None  # the cause may quote a password in the address
        if response.status_code == 400 and (name := _refused_setting(response)) in OPTIONAL and name in request:
            self._refused.add(name)
            return self._complete(request)
        if response.status_code != 200:
            said, remedy = self._quotable(response.text), self._remedy(response.status_code)
            raise InbetweenError(f"The endpoint answered with status {response.status_code} ({said}). {remedy}")
        try:
            choice = response.json()["choices"][0]
            reply = str(choice["message"].get("content") or "")
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InbetweenError(f"The endpoint's answer is not a chat completion. Check {URL}.") from error
        if choice.get("finish_reason") == "length":
            raise InbetweenError(
                f"The reply of {self.name} was cut off. Raise its server's context length, or use a model "
                "that does not think aloud."
            )
        return reply

    def _signed(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _remedy(self, status: int) -> str:
        if status in {401, 403}:
            return f"Set {KEY} to its key."
        if status == 429:
            return "Wait and try again, or check the key's quota."
        if status in {400, 422} or status >= 500:
            return f"Check that {self.name} is loaded there, and takes several images and a JSON schema."
        return f"Check that {URL} ends in /v1, and that its server has a vision model named {self.name}."

    def _quotable(self, text: str) -> str:
        """Short, and without the key, which some servers repeat in their errors."""
        return " ".join((text.replace(self._key, "***") if self._key else text).split())[:300]


def with_schema(prompt: str, schema: Schema) -> str:
    """Servers constrain the reply without showing the model the schema, if they constrain it at all."""
    return f"{prompt}\nYour reply must be valid under this JSON schema: {json.dumps(schema)}"


def checked(reply: str, schema: Schema) -> Any:
    """The JSON in `reply`, past any thinking and backticks. A ValueError says what is wrong with it."""
    from jsonschema import ValidationError, validate

    data = json.loads(unfence(reply.rpartition("</think>")[2]))
    try:
        validate(data, schema)
    except ValidationError as error:
        raise ValueError(f"at {error.json_path}, {error.message}") from error
    return data


def _refused_setting(response: requests.Response) -> Any:
    try:
        return response.json()["error"]["param"]
    except (ValueError, LookupError, TypeError):
        return None


def _image_part(pixels: Tensor) -> dict[str, Any]:
    image, file = to_image(pixels), io.BytesIO()
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    image.save(file, "PNG")
    url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
