"""One provider's HTTP client. Requests go as raw JSON, and come back as raw events."""

import json
import logging
import ssl
import sys
from collections.abc import Callable, Mapping
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Literal

import anyio
import httpx2
import socksio

from lsp_server import __version__
from lsp_server.config.settings import Provider
from lsp_server.models.api_formats.exchange import Exchange, Json
from lsp_server.models.faults import MissingKey, StreamError, Transient, Unauthorized, classify
from lsp_server.models.messages import ModelError
from lsp_server.models.providers import ANTHROPIC_TOKEN, host_of, is_loopback
from lsp_server.models.rate_limiter import RateLimiter
from lsp_server.models.token_program import TokenProgram
from lsp_server.protocol.limits import MESSAGE_BYTES, MIB
from lsp_server.protocol.visible import one_line

log = logging.getLogger(__name__)

OnEvent = Callable[[list[str]], None]  # with the text that the event adds

_NETWORK_ERRORS = (httpx2.HTTPError, ssl.SSLError, socksio.SOCKSError)
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=30)
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False)
_CONNECT_SECONDS = 15
_TAIL_SECONDS = 2  # for the usage and the end of the body, once the reply is over
_SHORTEST_SECRET = 6  # a shorter key is a placeholder, and hiding it would garble the error


class ProviderConnection:
    """Creating one is slow, and belongs in a thread."""

    def __init__(
        self, provider_id: str, provider: Provider, environ: Mapping[str, str], down_hint: str | None = None
    ) -> None:
        """`down_hint` says what to do when its server is gone."""
        self.provider, self.who = provider, f"The provider {provider_id}"
        self.url = self._checked_url(provider_id)
        self._url_of = cache(self._join_url)  # parsing one is slow
        self.limiter = RateLimiter(provider_id)
        self._down_hint = down_hint
        self._program = TokenProgram(provider_id, provider.auth, environ) if provider.auth else None
        key = "" if provider.auth else (provider.api_key or environ.get(provider.env_key or "", "")).strip()
        if provider.env_key and not (key or provider.auth):
            raise MissingKey(
                f"{self.who} needs a key in the environment variable {provider.env_key}, which is not set. "
                "Set it and restart the editor, so that the server sees it; or choose another `model`."
            )
        source = "the settings" if provider.api_key else provider.env_key
        self._key_hint = f"Check the key in {source}." if key else "If it needs a key, name its variable in env_key."
        if provider.auth:
            self._key_hint = "Check the token that its auth.command prints."
        extra = provider.http_headers | {
            name: environ[variable] for name, variable in provider.env_http_headers.items() if environ.get(variable)
        }
        secrets = [key, self.url.password, *provider.query_params.values(), *extra.values()]
        secrets += [value.split()[-1] for value in extra.values() if value.strip()]  # without `Bearer`
        self._secrets = {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET}
        self._idle_seconds = provider.stream_idle_timeout_ms / 1000 or None
        try:
            self._http = self._client(self._own_headers(key, extra))
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            raise ModelError(
                f"{self.who} cannot be used with these proxy or certificate settings ({type(error).__name__}). "
                "Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and SSL_CERT_FILE."
            ) from None

    def _client(self, headers: dict[str, str]) -> httpx2.AsyncClient:
        # Loading the system's certificates is slow. A context without them trusts nobody.
        return httpx2.AsyncClient(
            headers=headers,
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
            verify=_trusted_certificates() if self.url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            trust_env=not is_loopback(self.provider),
            timeout=httpx2.Timeout(self._idle_seconds, connect=_CONNECT_SECONDS),
            limits=_LIMITS,
        )

    def _join_url(self, path: str, *, from_root: bool) -> httpx2.URL:
        base = self.url.path.rstrip("/")
        url = self.url.copy_with(path=(base.removesuffix("/v1") if from_root else base) + path, userinfo=b"")
        return url.copy_merge_params(self.provider.query_params)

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
            # Compatible servers read one or the other. A token is no key, and some would refuse it as one.
            if key and host_of(self.provider) != "api.anthropic.com" and self.provider.env_key != ANTHROPIC_TOKEN:
                headers["x-api-key"] = key
        headers |= {name.lower(): value.strip() for name, value in extra.items()}
        for name, value in headers.items():
            if not ((name + value).isascii() and (name + value).isprintable()):
                raise ModelError(f"{self.who} has a key or {name!r} header with a line break or non-ASCII character.")
        return headers

    async def aclose(self) -> None:
        await self._http.aclose()

    async def look_up(self, path: str, body: Json | None = None, seconds: float = 2) -> Json | None:
        """A JSON object from beside the API's `/v1`; empty if there is none, and None if the server is not there."""
        url = self._url_of(path, from_root=path != "/models")
        try:
            method, headers = "POST" if body else "GET", _bearer(await self._token())
            with anyio.fail_after(seconds):
                response = await self._http.request(method, url, json=body, headers=headers, timeout=None)
            if response.status_code == 503:  # still loading its model
                return None
            value = response.json() if response.is_success else {}
        except (*_NETWORK_ERRORS, TimeoutError, ModelError):  # the first request reports it
            return None
        except (ValueError, RecursionError):
            return {}
        return value if isinstance(value, dict) else {}

    async def stream(self, exchange: Exchange, body: Json, on_event: OnEvent) -> None:
        """Sends one request, and feeds its events to the exchange."""
        content, token = _ENCODER.encode(body).encode(errors="replace"), await self._token()
        try:
            await self._send(exchange, content, token, on_event)
        except Unauthorized:
            if token is None or exchange.pieces or exchange.calls or exchange.reasoning:
                raise
            await self._send(exchange, content, await self._token(refused=token), on_event)

    async def _token(self, refused: str | None = None) -> str | None:
        if self._program is None:
            return None
        token = await self._program.token(refused)
        self._secrets.add(token)
        return token

    async def _send(self, exchange: Exchange, content: bytes, token: str | None, on_event: OnEvent) -> None:
        url = self._url_of(f"/{exchange.path}", from_root=self.provider.wire_api == "anthropic")
        request = self._http.build_request("POST", url, content=content, headers=_bearer(token))
        response = None
        try:
            response = await self._http.send(request, stream=True)
            if not response.is_success:
                await response.aread()
                raise self._classify(response.status_code, response.text, response.headers)
            await self._read(response, exchange, on_event)
        except _NETWORK_ERRORS as error:
            if exchange.ending is None:
                raise self._network_fault(error, "stream" if response and response.is_success else "request") from None
        finally:
            if response:
                with anyio.CancelScope(shield=True):
                    await response.aclose()

    def _feed(self, exchange: Exchange, data: str | bytes, headers: Mapping[str, str], on_event: OnEvent) -> None:
        fault = f"{self.who} sent a reply that is not in the {self.provider.wire_api} format."
        fault += " Check its base_url and wire_api."
        try:
            event = json.loads(data)
        except (ValueError, RecursionError):
            event = None
        if not isinstance(event, dict):
            raise Transient(fault, "stream")
        known = len(exchange.pieces)
        try:
            exchange.read(event)
        except StreamError as error:
            raise self._classify(None, json.dumps({"error": error.error}), headers) from None  # Azure's wait
        except (ValueError, OverflowError, LookupError, TypeError, AttributeError, RecursionError):
            log.exception("An event of %s could not be read", self.url.host)  # the fault may be ours, so no retry
            raise ModelError(f"{fault} The log shows what we expected.") from None
        on_event(exchange.pieces[known:])

    async def _read(self, response: httpx2.Response, exchange: Exchange, on_event: OnEvent) -> None:
        if "text/event-stream" not in response.headers.get("content-type", "").lower():
            # A whole reply, or an error under status 200.
            self._feed(exchange, await response.aread(), response.headers, on_event)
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
                    self._feed(exchange, event.data, response.headers, on_event)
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
        detail = one_line(self._redacted(str(error)), 200).rstrip(".") or type(error).__name__
        if isinstance(error, httpx2.ReadTimeout):
            return Transient(f"{self.who} was silent for {self._idle_seconds:g} s (stream_idle_timeout_ms).", "stream")
        if isinstance(error, httpx2.ProxyError | socksio.SOCKSError):
            advice = "Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY."
            return Transient(f"{self.who} cannot be reached through the proxy: {detail}. {advice}", kind)
        if self._down_hint:
            return Transient(self._down_hint, kind)
        if not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            return Transient(f"{self.who} dropped the connection: {detail}.", kind)
        message = f"{self.who} cannot be reached at {self.url.netloc.decode()}: {detail}."
        if "certificate" in detail.lower():
            return ModelError(f"{message} To trust a private authority, set SSL_CERT_FILE.")
        return Transient(f"{message} Check its base_url, and that its server is running.", kind)

    def _redacted(self, text: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "[hidden]")
        return text


def _bearer(token: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"} if token else {}


def _trusted_certificates() -> ssl.SSLContext:
    """On Linux, httpx's own context would read the system's certificates again for each connection."""
    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        return ssl.create_default_context()
    return httpx2.create_ssl_context()
