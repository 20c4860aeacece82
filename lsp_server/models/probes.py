"""Asks a server what it has. llama.cpp drops tools, and Ollama cuts prompts, without a word."""

import re
from typing import TYPE_CHECKING, Any

from attrs import frozen

from lsp_server.config.settings import ToolCalls
from lsp_server.models.messages import Host

if TYPE_CHECKING:
    from lsp_server.models.connection import ProviderConnection

OLLAMA_DEFAULT_WINDOW = 4096
_LOAD_SECONDS = 300


@frozen
class ModelCapabilities:
    context_window: int | None = None
    tool_calls: ToolCalls | None = None
    is_ollama: bool = False
    sees_images: bool | None = None
    runs_weights: bool = False  # it is no gateway to a provider that sends a bill


async def server_capabilities(connection: "ProviderConnection", name: str, host: Host) -> ModelCapabilities | None:
    """For a server of unknown make. None if it does not answer."""
    props = await connection.look_up("/props")
    if props is None:
        return None
    if not props:
        is_ollama = _at(await connection.look_up("/api/version"), "version")
        return await (ollama_capabilities if is_ollama else listed_capabilities)(connection, name, host)
    has_tools = _at(props, "chat_template_caps", "supports_tools")
    window = _count(_at(props, "default_generation_settings", "n_ctx"))
    vision = _at(props, "modalities", "vision")
    return ModelCapabilities(
        window,
        "text" if has_tools is False else None,
        sees_images=vision if isinstance(vision, bool) else None,
        runs_weights=window is not None,
    )


async def listed_capabilities(connection: "ProviderConnection", name: str, host: Host) -> ModelCapabilities:
    """vLLM and SGLang state the window in force in their list of models. An adapter has that of its parent."""
    rows = {str(row.get("id")): row for row in await _listed(connection)}
    row = rows.get(name, {})
    window = _count(row.get("max_model_len") or rows.get(str(row.get("parent")), {}).get("max_model_len"))
    return ModelCapabilities(window, runs_weights=row.get("owned_by") in ("vllm", "sglang"))


async def ollama_capabilities(connection: "ProviderConnection", name: str, host: Host) -> ModelCapabilities | None:
    """Only a loaded model shows the window in force, which may be far below the one it was trained for."""
    shown = await connection.look_up("/api/show", {"model": name}, seconds=10)
    if shown is None:
        return None
    trained = _count(_at(shown, "model_info", f"{_at(shown, 'model_info', 'general.architecture')}.context_length"))
    if shown.get("remote_host"):  # Ollama passes the request on, and cuts nothing
        return ModelCapabilities(trained)
    window = await _loaded_window(connection, name)
    if window is None and shown:
        host.progress(f"Loading {name} in Ollama")
        try:
            await connection.look_up("/api/generate", {"model": name, "stream": False}, seconds=_LOAD_SECONDS)
        finally:
            host.progress(None)
        window = await _loaded_window(connection, name)
    if window is None:
        stated = re.search(r"^num_ctx\s+(\d{1,9})", str(shown.get("parameters")), re.MULTILINE)
        window = int(stated[1]) if stated else OLLAMA_DEFAULT_WINDOW
        window = min(window, trained or window)
    capabilities = shown.get("capabilities")
    if not isinstance(capabilities, list):
        return ModelCapabilities(window, is_ollama=True, runs_weights=bool(shown))
    tool_calls: ToolCalls | None = None if "tools" in capabilities else "text"
    return ModelCapabilities(window, tool_calls, True, sees_images="vision" in capabilities, runs_weights=True)


async def _loaded_window(connection: "ProviderConnection", name: str) -> int | None:
    for model in _rows(await connection.look_up("/api/ps"), "models"):
        if is_named(str(model.get("name")), name):
            return _count(model.get("context_length"))
    return None


async def ollama_models(connection: "ProviderConnection") -> list[str]:
    """The best first: models that call tools, then the newest. Those that only embed or run remotely are left out."""
    with_tools, others = [], []
    for model in _rows(await connection.look_up("/api/tags"), "models"):
        name = model.get("name")
        if not isinstance(name, str) or model.get("remote_host"):
            continue
        capabilities = _at(await connection.look_up("/api/show", {"model": name}), "capabilities")
        if not isinstance(capabilities, list):
            capabilities = [] if "embed" in name else ["completion"]
        if "tools" in capabilities:
            with_tools.append(name)
        elif "completion" in capabilities:
            others.append(name)
    return with_tools + others


async def listed_models(connection: "ProviderConnection") -> list[str]:
    names = (model.get("id") for model in await _listed(connection))
    return [name for name in names if isinstance(name, str) and "embed" not in name]


async def _listed(connection: "ProviderConnection") -> list[dict[str, Any]]:
    path = "/v1/models" if connection.provider.wire_api == "anthropic" else "/models"
    return _rows(await connection.look_up(path), "data")


def is_named(listed: str, name: str) -> bool:
    """Ollama ignores letter case, and lists a name without a tag as `:latest`."""
    return listed.lower().removesuffix(":latest") == name.lower().removesuffix(":latest")


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _rows(page: Any, key: str) -> list[dict[str, Any]]:
    rows = _at(page, key)
    return [row for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []


def _count(value: Any) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
