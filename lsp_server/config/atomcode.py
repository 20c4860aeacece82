"""Reads AtomCode's personal config: its accounts, providers and models become ours."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from attrs import evolve

from lsp_server.config.faults import Fault, Key
from lsp_server.config.layer import Layer, read_layer
from lsp_server.config.naming import Doubt
from lsp_server.config.schema import check_value
from lsp_server.config.settings import ModelEntry, Provider, WireApi
from lsp_server.config.toml import Table
from lsp_server.config.typos import lacks_address, meaning_of

# The wire format, address and key variable of each `provider` or `type`.
PRESETS: dict[str, tuple[WireApi, str | None, str | None]] = {
    "openai-compatible": ("chat", None, None),
    "anthropic-compatible": ("anthropic", None, None),
    "openai": ("chat", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": ("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "claude": ("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "aliyun": ("chat", "https://dashscope.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY"),
    "atomgit": ("chat", "https://llm-api.atomgit.com/v1", None),
    "minimax": ("chat", "https://api.minimaxi.com/v1", "MINIMAX_API_KEY"),
    "moonshot": ("chat", "https://api.moonshot.cn/v1", "MOONSHOT_API_KEY"),
    "openrouter": ("chat", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "siliconflow": ("chat", "https://api.siliconflow.cn/v1", "SILICONFLOW_API_KEY"),
    "volcengine": ("chat", "https://ark.cn-beijing.volces.com/api/v3", "ARK_API_KEY"),
    "zhipu": ("chat", "https://open.bigmodel.cn/api/paas/v4", "ZHIPUAI_API_KEY"),
    "deepseek": ("chat", "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "ollama": ("chat", None, None),
}
_DEFAULTS = ("default_provider", "default_model")
_SECTIONS = ("provider_accounts", "providers", "models")
_MODEL_KEYS = ("model", "context_window", "capable_model", "max_tokens", "reasoning_effort")
_REFERENCE = re.compile(r"\$(?:(\w+)|\{(\w+)(?::-(.*))?\})")
_VARIABLE = re.compile(r"[A-Z][A-Z0-9]*_[A-Z0-9_]*")


def read_atomcode(layer: Layer, raw: Table, environ: Mapping[str, str], home: Path, taken: Collection[str]) -> Layer:
    """`taken` holds Codex's provider ids. Merging with one of those would send its key to another host."""
    layer.doubts = [evolve(doubt, about="default") for doubt in layer.doubts]  # it defines no other layer's provider
    read_layer(layer, {"subagent": raw.get("subagent")}, home, home)
    providers: dict[str, Table] = {}
    models: dict[str, Table] = {}
    ids: dict[str, str] = {}

    def add_provider(key: Key, entry: Table, kind_key: str) -> str | None:
        name = str(key[-1])
        provider = _provider(key, entry, kind_key, environ, layer.faults)
        if not provider:
            return None if provider is None else "ollama"
        name = f"atomcode-{key[0]}-{name}" if name in taken or name in providers else name
        providers[name] = provider
        return name

    def add_model(key: Key, entry: Table, provider: str) -> None:
        fields = {name: entry[name] for name in _MODEL_KEYS if name in entry}
        models[str(key[-1])] = check_value(fields, ModelEntry, key, layer.faults) | {"provider": provider}

    accounts = _entries(raw, "provider_accounts", layer.faults)
    for name, entry in accounts.items():
        if provider := add_provider(("provider_accounts", name), entry, "provider"):
            ids[name] = provider
    for name, entry in _entries(raw, "providers", layer.faults).items():
        if provider := add_provider(("providers", name), entry, "type"):
            ids.setdefault(name, provider)
            add_model(("providers", name), entry, provider)
    for name, entry in _entries(raw, "models", layer.faults).items():
        if isinstance(account := entry.get("account"), str) and account in ids:
            add_model(("models", name), entry, ids[account])
        else:
            layer.faults.append(Fault(("models", name, "account"), "must name a usable entry of provider_accounts"))
    layer.values |= {"model_providers": providers, "models": models}
    for name in _DEFAULTS:
        if (chosen := check_value(raw.get(name), str, (name,), layer.faults)) in models:
            layer.values["model"] = chosen
        elif chosen and (name == "default_model" or not raw.get("default_model")):
            layer.faults.append(Fault((name,), f"{chosen!r:.60} is not defined in this file"))
    layer.doubts += _doubts(layer, raw)
    return layer


def _doubts(layer: Layer, raw: Table) -> Iterator[Doubt]:
    for fault in layer.faults:
        if fault.key and fault.key[0] in _DEFAULTS:
            yield Doubt(layer.source, str(fault), "default")
        elif fault.key and fault.key[0] in _SECTIONS and fault.severity == "error" and "model" not in layer.values:
            yield Doubt(layer.source, str(fault), "guess")
        if (
            len(fault.key) > 1
            and fault.key[0] in ("models", "providers")
            and fault.key[1] not in layer.values["models"]
        ):
            yield Doubt(layer.source, str(fault), "model", str(fault.key[1]))
    for key, value in raw.items():
        if key not in (*_DEFAULTS, *_SECTIONS) and meaning_of(key) in ("provider", "providers", "model", "models"):
            if isinstance(value, str) and value != layer.values.get("model"):
                yield Doubt(layer.source, f"{key}: unknown key; did you mean default_model?", "default")
            elif isinstance(value, dict) and "model" not in layer.values:
                yield Doubt(layer.source, f"{key}: unknown key; expected one of {', '.join(_SECTIONS)}", "guess")
        for name, entry in value.items() if isinstance(value, dict) else ():
            if name in _DEFAULTS or (isinstance(entry, dict) and entry.keys() & _DEFAULTS):
                why = "holds a default_model or default_provider, which belongs above the file's first [table]"
                yield Doubt(layer.source, f"{key}: {why}", "default")


def _entries(raw: Table, section: str, faults: list[Fault]) -> dict[str, Table]:
    return check_value(raw.get(section), dict[str, dict], (section,), faults) or {}  # type: ignore[type-arg]


def _provider(key: Key, entry: Table, kind_key: str, environ: Mapping[str, str], faults: list[Fault]) -> Table | None:
    """None if it cannot be used, and empty for the Ollama that we find by ourselves."""
    kind = (check_value(entry.get(kind_key), str, (*key, kind_key), faults) or "").strip().lower()
    wire_api, address, variable = PRESETS.get(kind, ("chat", None, None))
    given: Table | None = check_value(
        {name: entry.get(name) for name in ("base_url", "api_key")}, Provider, key, faults
    )
    if given is None:
        return None
    if "base_url" not in given and lacks_address(entry):
        faults.append(Fault((*key, "base_url"), "is missing, though the entry seems to hold an address"))
        return None
    if kind == "ollama":
        if "base_url" not in given:
            return {}
        given["base_url"] = given["base_url"].rstrip("/").removesuffix("/v1") + "/v1"
    if not (address := given.get("base_url", address)):
        faults.append(Fault((*key, "base_url"), f"is required, since no address is known for {kind!r:.60}"))
        return None
    provider = {"wire_api": wire_api, "base_url": address}
    if "api_key" in given:
        return provider | _credentials(given["api_key"], environ)
    needs_key = variable and (environ.get(variable) or "base_url" not in given)
    return provider | {"env_key": variable} if needs_key else provider


def _credentials(api_key: str, environ: Mapping[str, str]) -> Table:
    """A variable stays a variable, so that commands and a project's servers are kept from it."""
    if reference := _REFERENCE.fullmatch(api_key):
        variable, default = reference[1] or reference[2], reference[3]
        if default is None or environ.get(variable):
            return {"env_key": variable}
        return {"api_key": default} if default else {}
    return {"env_key": api_key} if api_key in environ or _VARIABLE.fullmatch(api_key) else {"api_key": api_key}
