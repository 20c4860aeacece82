"""Recognises a provider's key, so that it can be kept from other programs."""

from collections.abc import Mapping

from lsp_server.config.settings import Settings

_SHORTEST_KEY = 8  # a shorter value is a placeholder, and would be found inside harmless text


class ProviderKeys:
    """The providers' keys, by variable and by value: a second variable may hold the same key."""

    def __init__(self, settings: Settings, environ: Mapping[str, str]) -> None:
        self.variables = {name.upper() for name in settings.key_variables}
        values = [environ.get(name) for name in settings.key_variables]
        for provider in settings.model_providers.values():
            values.append(provider.api_key)
            for name, value in (provider.http_headers | provider.query_params).items():
                if any(word in name.lower() for word in ("auth", "key", "token", "secret")):
                    values.append(value.removeprefix("Bearer "))
        self._values = {value.strip() for value in values if value and value.strip()}

    def are_in(self, text: str) -> bool:
        return any(key == text or (len(key) >= _SHORTEST_KEY and key in text) for key in self._values)
