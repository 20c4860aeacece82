"""The built-in providers, and what a provider's address says about it."""

import re
from collections.abc import Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit

from attrs import evolve

from lsp_server.config.settings import Provider, Settings

LOCAL = "local"
OLLAMA_PORT = 11434
ANTHROPIC_TOKEN = "ANTHROPIC_AUTH_TOKEN"
CLAUDE_ALIASES = {
    "fable": "claude-fable-5-2",
    "opus": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
}
DEFAULT_MODELS = {"openai": "gpt-6.2-sol", "anthropic": CLAUDE_ALIASES["sonnet"]}

_VENDOR_HOSTS = {"api.openai.com": "openai", "api.anthropic.com": "anthropic"}
_VENDOR_NAMES = {"openai": re.compile(r"gpt-(?!oss)|o\d|codex-|chatgpt-|ft:"), "anthropic": re.compile("claude-")}
_LOCAL_NAME = re.compile(r"(ollama|lm_?studio)(?![a-z]).*|[\w.-]+:[\w.-]+", re.IGNORECASE)  # Ollama's are name:tag
_OPEN_WEIGHTS = re.compile(
    r"""(?ix)(?<![a-z])(?: qwen | qwq | (?:code|tiny)?llama | gpt-oss | (?:code)?gemma | phi | deepseek | glm | kimi
      | (?:dev|code|magi|mini|mi)stral | mixtral | granite | starcoder | smollm | olmo | nemotron | gguf )(?![a-z])"""
)
_PRIVATE_SUFFIXES = (".localhost", ".local", ".lan", ".internal", ".home.arpa")


def is_embedded(provider_id: str | None, settings: Settings) -> bool:
    """People also call a server of their own `local`."""
    return provider_id == LOCAL and not settings.model_providers.get(LOCAL, Provider()).base_url


def find_provider(provider_id: str, settings: Settings, environ: Mapping[str, str]) -> Provider | None:
    """An entry with its own address stands alone, so a built-in's key never follows its name elsewhere."""
    defined = settings.model_providers.get(provider_id)
    if defined and defined.base_url:
        return defined
    built_in = _built_in(provider_id, environ)
    if not (defined and built_in):
        return built_in
    return evolve(
        defined,
        base_url=built_in.base_url,
        wire_api=built_in.wire_api if defined.wire_api == Provider().wire_api else defined.wire_api,
        env_key=defined.env_key or (None if defined.auth else built_in.env_key),
        http_headers=built_in.http_headers | defined.http_headers,
        env_http_headers=built_in.env_http_headers | defined.env_http_headers,
    )


def _built_in(provider_id: str, environ: Mapping[str, str]) -> Provider | None:
    match provider_id:
        case "openai":
            url = environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
            headers = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
            return Provider(url, "responses", "OPENAI_API_KEY", env_http_headers=headers)
        case "anthropic":
            return _anthropic(environ)
        case "ollama":
            return Provider(ollama_url(environ), "chat")
        case "lmstudio":
            return Provider("http://127.0.0.1:1234/v1", "chat")
    return None


def _anthropic(environ: Mapping[str, str]) -> Provider:
    """From the variables of Anthropic's SDK. With both a key and a token, the token is the one for a gateway."""
    lines = (line.partition(":") for line in environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines())
    provider = Provider(
        environ.get("ANTHROPIC_BASE_URL") or "https://api.anthropic.com",
        "anthropic",
        "ANTHROPIC_API_KEY",
        http_headers={name.strip(): value.strip() for name, colon, value in lines if colon and name.strip()},
        env_http_headers={"anthropic-workspace-id": "ANTHROPIC_WORKSPACE_ID"},
    )
    has_key, has_token = (environ.get(name, "").strip() for name in ("ANTHROPIC_API_KEY", ANTHROPIC_TOKEN))
    if not has_token or (has_key and is_vendors_host(provider)):
        return provider
    headers = provider.env_http_headers | {"x-api-key": "ANTHROPIC_API_KEY"}
    return evolve(provider, env_key=ANTHROPIC_TOKEN, env_http_headers=headers)


def ollama_url(environ: Mapping[str, str]) -> str:
    """OLLAMA_HOST may be a URL, `host`, `host:port` or `:port`, and often names the address to listen on."""
    value = environ.get("OLLAMA_HOST", "").strip().strip("\"'").rstrip("/")
    scheme, _, rest = value.rpartition("://")
    address, slash, path = rest.partition("/")
    if address.count(":") > 1 and not address.startswith("["):
        address = f"[{address}]"
    host, _, port = address.rpartition(":") if ":" in address.rpartition("]")[2] else (address, "", "")
    if host in ("", "0.0.0.0", "[::]"):
        host = "127.0.0.1"
    port = port or ("" if scheme else str(OLLAMA_PORT))
    return f"{scheme or 'http'}://{host}{port and ':'}{port}{slash}{path}".removesuffix("/v1") + "/v1"


def host_of(provider: Provider) -> str:
    try:
        return urlsplit(provider.base_url or "").hostname or ""
    except ValueError:  # reported when the provider is opened
        return ""


def vendor_of(provider_id: str, provider: Provider) -> str | None:
    """`openai` or `anthropic`, for a provider that serves that company's models."""
    return provider_id if provider_id in DEFAULT_MODELS else _VENDOR_HOSTS.get(host_of(provider))


def vendor_by_name(name: str) -> str | None:
    name = CLAUDE_ALIASES.get(name, name)
    return next((vendor for vendor, pattern in _VENDOR_NAMES.items() if pattern.match(name)), None)


def is_vendors_host(provider: Provider) -> bool:
    return host_of(provider) in _VENDOR_HOSTS


def is_local_name(name: str) -> bool:
    """Whether a model's name suggests that it runs on the user's machine."""
    return is_local_servers_name(name) or (not vendor_by_name(name) and bool(_OPEN_WEIGHTS.search(name)))


def is_local_servers_name(name: str) -> bool:
    """Whether it is spelt as Ollama or LM Studio would have it."""
    return not vendor_by_name(name) and bool(_LOCAL_NAME.fullmatch(name))


def is_loopback(provider: Provider) -> bool:
    host = host_of(provider)
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_self_hosted(provider: Provider) -> bool:
    host = host_of(provider)
    try:
        return not ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith(_PRIVATE_SUFFIXES)


def assumed_window(name: str) -> int:
    """For a model that neither its server nor the library knows. A server with less says so in its first overflow."""
    if "claude" in name:
        return 200_000
    return 272_000 if name.startswith(("gpt-5", "gpt-6")) else 128_000
