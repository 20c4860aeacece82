"""Counts tokens without a tokenizer."""

import json
from collections.abc import Sequence

from lsp_server.models.messages import Message, ToolSpec

_BYTES_PER_TOKEN = 3  # prose has about four and code a little over three; a Chinese character is three bytes
_FRAMING = 8  # the tokens around a message, a call or a tool
_DIGITS = b"0123456789"  # many tokenizers spend a token on each


def estimate_tokens(system: str, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> int:
    """Errs high for prose and code. Dense text, such as base64, can count for more."""
    texts = [system, *(message.text for message in messages)]
    texts += (call.name + call.arguments_text for each in messages for call in each.calls)
    if tools:
        texts.append(json.dumps([[tool.name, tool.description, tool.parameters] for tool in tools]))
    data = b"".join(text.encode(errors="replace") for text in texts)
    digits = len(data) - len(data.translate(None, _DIGITS))
    return digits + (len(data) - digits) // _BYTES_PER_TOKEN + _FRAMING * (len(texts) + len(tools))
