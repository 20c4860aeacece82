"""Carries the SDKs' requests over aiohttp, whose parser is in C. Their own transport parses HTTP in Python."""

import os
import ssl
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cached_property
from urllib.request import getproxies

import aiohttp
import anyio
import httpx2
from yarl import URL

_KEEP_ALIVE_SECONDS = 30
_HEADER_BYTES = 64 * 1024

LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=_KEEP_ALIVE_SECONDS)


def trusted_certificates() -> ssl.SSLContext:
    """Blocks. On Linux, httpx's own context would read the system's certificates again for each connection."""
    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        return ssl.create_default_context()
    return httpx2.create_ssl_context()


def transport_for(certificates: ssl.SSLContext, *, heeds_proxies: bool) -> httpx2.AsyncBaseTransport | None:
    """None where a proxy is set, which leaves it to httpx to say what goes through it."""
    return None if heeds_proxies and getproxies().keys() & {"http", "https", "all"} else _Transport(certificates)


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(self, certificates: ssl.SSLContext) -> None:
        self._certificates = certificates

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Made at first use, since it needs the event loop. Headers, cookies and decoding stay with httpx."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._certificates, limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("accept", "accept-encoding"),
            auto_decompress=False,
            max_field_size=_HEADER_BYTES,
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        connect, read = (request.extensions["timeout"][step] for step in ("connect", "read"))
        with _as_httpx_errors():
            with anyio.fail_after(read and read + connect):  # aiohttp has no limit for sending
                response = await self._session.request(
                    request.method,
                    URL(str(request.url), encoded=True).with_user(None),
                    headers=request.headers.multi_items(),
                    data=request.content or None,
                    allow_redirects=False,
                    timeout=aiohttp.ClientTimeout(connect=connect, sock_read=read),
                )
        return httpx2.Response(response.status, headers=response.raw_headers, stream=_Body(response))

    async def aclose(self) -> None:
        if "_session" in vars(self):
            await self._session.close()


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _as_httpx_errors():
            while data := await self._response.content.readany():
                yield data

    async def aclose(self) -> None:
        self._response.release()  # which hangs up, unless the body was read to its end


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except aiohttp.ConnectionTimeoutError as error:
        raise httpx2.ConnectTimeout("timed out") from error
    except TimeoutError as error:
        raise httpx2.ReadTimeout("timed out") from error
    except aiohttp.ClientConnectorError as error:
        raise httpx2.ConnectError(_cause(error)) from error
    except (aiohttp.ClientResponseError, aiohttp.http.HttpProcessingError) as error:
        raise httpx2.RemoteProtocolError("its answer is not HTTP") from error
    except aiohttp.ClientPayloadError as error:
        raise httpx2.ReadError("the reply broke off") from error
    except (aiohttp.ClientError, OSError) as error:
        raise httpx2.ReadError(str(error)) from error


def _cause(error: aiohttp.ClientConnectorError) -> str:
    """aiohttp's own wording shows the address of a Python object."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return str(error.certificate_error)
    cause = error.os_error
    return os.strerror(cause.errno) if isinstance(cause, ConnectionError) and cause.errno else str(cause)
