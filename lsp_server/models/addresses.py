"""Notes where a thread is sent, without any secret, and finds that place again under other settings."""

import hashlib
import re
from collections.abc import Mapping

from attrs import evolve, frozen

from lsp_server.config.settings import BUILT_IN_PROVIDERS, Provider, Settings, WireApi
from lsp_server.models.providers import find_provider, is_embedded

_URL = re.compile(r"\s*(?:(\w+)://)?(?:([^/?#]*)@)?([^/?#\s]*)([^?#\s]*)(.*)", re.DOTALL)
EMBEDDED = "embedded"


@frozen
class Address:
    host: str  # for messages
    digest: str  # of the path too, which at some gateways holds a token
    keyless: tuple[str, WireApi] | None = None  # all that it takes to reach a server that needs no secret


def address_of(provider_id: str, settings: Settings, environ: Mapping[str, str]) -> Address | None:
    if is_embedded(provider_id, settings):
        return Address("this machine", EMBEDDED)
    provider = find_provider(provider_id, settings, environ)
    if not (provider and (parts := _URL.fullmatch(provider.base_url or ""))):
        return None
    scheme, login, host, path, rest = (part or "" for part in parts.groups())
    host, path = host.lower(), path.rstrip("/")
    place = f"{scheme.lower()}://{re.sub(r'^localhost(?=:|$)', '127.0.0.1', host)}{path}"
    secrets = (provider.env_key, provider.api_key, provider.auth, provider.http_headers, provider.env_http_headers)
    is_keyless = path in ("", "/v1") and not any((login, rest.strip(), provider.query_params, *secrets))
    digest = hashlib.sha256(place.encode(errors="replace")).hexdigest()
    # A password with a bare `/` in it would be taken for the host.
    shown = "an address with a login" if "@" in path + rest else host
    return Address(shown, digest, (f"{scheme}://{host}{path}", provider.wire_api) if is_keyless else None)


def find_again(
    provider_id: str, address: Address, settings: Settings, environ: Mapping[str, str]
) -> tuple[str, Settings] | None:
    """The id that this address has now, and settings that define it."""
    providers = settings.model_providers
    if address.digest == EMBEDDED:
        return provider_id, evolve(settings, model_providers={k: v for k, v in providers.items() if k != provider_id})
    for each in dict.fromkeys([provider_id, *providers, *BUILT_IN_PROVIDERS]):
        if (now := address_of(each, settings, environ)) and now.digest == address.digest:
            return each, settings
    if address.keyless and provider_id not in providers:
        return provider_id, evolve(settings, model_providers=providers | {provider_id: Provider(*address.keyless)})
    return None
