"""One provider's HTTP client. Requests go through the official SDK as raw JSON, and come back as raw events."""

import json
import ssl
from collections.abc import Mapping
from typing import Any, Literal

import anyio
import httpx2

from lsp_server import __version__
from lsp_server.config.settings import Provider
from lsp_server.models.api_formats.exchange import Exchange, Json
from lsp_server.models.faults import StreamError, Transient, classify
from lsp_server.models.messages import ModelError
from lsp_server.models.providers import host_of, is_loopback
from lsp_server.models.rate_limiter import RateLimiter
from lsp_server.models.transport import LIMITS, transport_for, trusted_certificates
from lsp_server.protocol.limits import MESSAGE_BYTES, MIB
from lsp_server.protocol.visible import one_line

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)
_CONNECT_SECONDS = 15
_TAIL_SECONDS = 2  # for the usage and the end of the body, once the reply is over
_SHORTEST_SECRET = 6  # a shorter key is a placeholder, and hiding it would garble the error


class ProviderConnection:
    """Creating one and `load_sdk` are slow, and belong in a thread."""

    def __init__(self, provider_id: str, provider: Provider, environ: Mapping[str, str]) -> None:
        self.provider, self.who = provider, f"The provider {provider_id}"
        self.url = self._checked_url(provider_id)
        self.limiter = RateLimiter(provider_id)
        key = (provider.api_key or environ.get(provider.env_key or "", "")).strip()
        if provider.env_key and not key:
            raise ModelError(
                f"{self.who} needs a key in the environment variable {provider.env_key}, which is not set. "
                "Set it and restart the editor, so that the server sees it; or choose another `model`."
            )
        source = "the settings" if provider.api_key else provider.env_key
        self._key_hint = f"Check the key in {source}." if key else "If it needs a key, name its variable in env_key."
        extra = provider.http_headers | {
            name: environ[variable] for name, variable in provider.env_http_headers.items() if environ.get(variable)
        }
        secrets = [key, self.url.password, *provider.query_params.values(), *extra.values()]
        secrets += [value.split()[-1] for value in extra.values() if value.strip()]  # without `Bearer`
        self._secrets = sorted({s for s in secrets if len(s) >= _SHORTEST_SECRET}, key=len, reverse=True)
        self._headers = self._own_headers(key, extra)
        self._idle_seconds = provider.stream_idle_timeout_ms / 1000 or None
        try:
            self._http = self._client()
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            raise ModelError(
                f"{self.who} cannot be used with these proxy or certificate settings ({type(error).__name__}). "
                "Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and SSL_CERT_FILE."
            ) from None
        self._sdk: Any = None

    def _client(self) -> httpx2.AsyncClient:
        # Loading the system's certificates is slow. A context without them trusts nobody.
        certificates = trusted_certificates() if self.url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        is_remote = not is_loopback(self.provider)
        return httpx2.AsyncClient(
            transport=transport_for(certificates, heeds_proxies=is_remote),
            verify=certificates,
            trust_env=is_remote,
            timeout=httpx2.Timeout(self._idle_seconds, connect=_CONNECT_SECONDS),
            limits=LIMITS,
            follow_redirects=False,
            event_hooks={"request": [self._replace_headers]},
        )

    def _checked_url(self, provider_id: str) -> httpx2.URL:
        try:
            url = httpx2.URL((self.provider.base_url or "").strip().rstrip("/"))
            if url.scheme in ("http", "https") and url.host and (url.port or 0) < 65536:
                return url
        except httpx2.InvalidURL:
            pass
        raise ModelError(f"The base_url of the provider {provider_id} is not an http:// or https:// address.")

    def _own_headers(self, key: str, extra: dict[str, str]) -> dict[str, str]:
        headers = {"content-type": "application/json", "user-agent": f"subagent-lsp/{__version__}"}
        if key:
            headers["authorization"] = f"Bearer {key}"
        elif self.url.userinfo:
            signed = next(httpx2.BasicAuth(self.url.username, self.url.password).auth_flow(httpx2.Request("GET", "/")))
            headers["authorization"] = signed.headers["authorization"]
        if self.provider.wire_api == "anthropic":
            headers["anthropic-version"] = "2023-06-01"
            if key and host_of(self.provider) != "api.anthropic.com":  # compatible servers read one or the other
                headers["x-api-key"] = key
        headers |= {name.lower(): value.strip() for name, value in extra.items()}
        for name, value in headers.items():
            if not ((name + value).isascii() and (name + value).isprintable()):
                raise ModelError(f"{self.who} has a key or {name!r} header with a line break or non-ASCII character.")
        return headers

    async def _replace_headers(self, request: httpx2.Request) -> None:
        """The SDKs add headers from OPENAI_* and ANTHROPIC_* variables, whichever provider they talk to."""
        framing = {name: request.headers[name] for name in ("host", "content-length") if name in request.headers}
        request.headers = httpx2.Headers(framing | self._headers)

    def load_sdk(self) -> None:
        base_url = str(self.url.copy_with(query=None, userinfo=b""))
        options: Json = {
            "api_key": "unused",
            "max_retries": 0,
            "http_client": self._http,
            "timeout": self._http.timeout,
        }
        options["default_query"] = dict(self.url.params) | self.provider.query_params
        if self.provider.wire_api == "anthropic":
            import anthropic

            self._sdk = anthropic.AsyncAnthropic(base_url=base_url.removesuffix("/v1"), open_telemetry=False, **options)
            self._sdk_error: type[Exception] = anthropic.APIError
        else:
            import openai

            self._sdk = openai.AsyncOpenAI(base_url=base_url, **options)
            self._sdk_error = openai.APIError

    async def aclose(self) -> None:
        await self._http.aclose()

    async def look_up(self, path: str, body: Json | None = None, seconds: float = 2) -> Json | None:
        """A JSON object from beside the API's `/v1`; empty if there is none, and None if the server is not there."""
        url = self.url.copy_with(path=self.url.path.rstrip("/").removesuffix("/v1") + path)
        if path == "/models":
            url = self.url.copy_with(path=self.url.path.rstrip("/") + path)
        try:
            with anyio.fail_after(seconds):
                url = url.copy_merge_params(self.provider.query_params)
                response = await self._http.request("POST" if body else "GET", url, json=body, timeout=None)
            if response.status_code == 503:  # still loading its model
                return None
            value = response.json() if response.is_success else {}
        except (httpx2.HTTPError, TimeoutError):
            return None
        except (ValueError, RecursionError):
            return {}
        return value if isinstance(value, dict) else {}

    async def stream(self, exchange: Exchange, body: Json) -> None:
        """Sends one request, and feeds its events to the exchange."""
        content = _ENCODER.encode(body).encode(errors="replace")
        try:
            response = await self._sdk.post(exchange.path, cast_to=httpx2.Response, content=content, stream=True)
        except self._sdk_error as error:
            if (refusal := getattr(error, "response", None)) is None:
                raise self._network_fault(error, "request") from None
            raise self._classify(refusal.status_code, refusal.text, refusal.headers) from None
        except httpx2.HTTPError as error:  # while the body of an error was read
            raise self._network_fault(error, "request") from None
        try:
            await self._read(response, exchange)
        except StreamError as event:
            raise self._classify(None, json.dumps({"error": event.error}), {}) from None
        except (httpx2.HTTPError, ssl.SSLError, self._sdk_error) as error:
            if exchange.ending is None:
                raise self._network_fault(error, "stream") from None
        except (ValueError, OverflowError, LookupError, TypeError, AttributeError, RecursionError):
            message = f"{self.who} sent a reply that is not in the {self.provider.wire_api} format."
            raise Transient(f"{message} Check its base_url and wire_api.", "stream") from None
        finally:
            with anyio.CancelScope(shield=True):
                await response.aclose()

    async def _read(self, response: httpx2.Response, exchange: Exchange) -> None:
        if "text/event-stream" not in response.headers.get("content-type", "").lower():
            exchange.read(json.loads(await response.aread()))  # a whole reply, or an error under status 200
            return
        size, clock = 0, anyio.current_time
        # The client's own timeout is put off by any byte, and some gateways send comments for ever.
        with anyio.move_on_after(self._idle_seconds) as silence:
            async for event in httpx2.EventSource(response, MESSAGE_BYTES):
                size += len(event.data)
                if size > MESSAGE_BYTES:
                    raise ModelError(f"{self.who} sent a reply of more than {MESSAGE_BYTES // MIB} MiB.")
                was_over = exchange.ending
                if event.data == "[DONE]":
                    exchange.done()
                elif event.data:
                    exchange.read(json.loads(event.data))
                if exchange.ending and not was_over:
                    silence.deadline = clock() + _TAIL_SECONDS
                elif self._idle_seconds and not exchange.ending:
                    due = clock() + self._idle_seconds
                    if due > silence.deadline:  # moving a timer for each event is costly, so it runs a little ahead
                        silence.deadline = due + self._idle_seconds / 100
        if silence.cancelled_caught:
            raise httpx2.ReadTimeout("no event")

    def _classify(self, status: int | None, body: str, headers: Mapping[str, str]) -> ModelError:
        return classify(self.who, status, self._redacted(body)[:20_000], headers, self._key_hint)

    def _network_fault(self, error: BaseException, kind: Literal["request", "stream"]) -> ModelError:
        if isinstance(error, self._sdk_error):
            error = error.__cause__ or error
        detail = one_line(self._redacted(str(error)), 200).rstrip(".") or type(error).__name__
        if isinstance(error, httpx2.ReadTimeout):
            return Transient(f"{self.who} was silent for {self._idle_seconds:g} s (stream_idle_timeout_ms).", "stream")
        if not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            return Transient(f"{self.who} dropped the connection: {detail}.", kind)
        message = f"{self.who} cannot be reached at {self.url.netloc.decode()}: {detail}."
        if "certificate" in detail.lower():
            return ModelError(f"{message} To trust a private authority, set SSL_CERT_FILE.")
        return Transient(f"{message} Check its base_url, and that its server is running.", kind)

    def _redacted(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return text
