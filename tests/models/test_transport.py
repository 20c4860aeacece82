import os
import socketserver
import ssl
import subprocess
import threading

import pytest

from lsp_server.models.messages import ModelError
from lsp_server.testing.scripted_model import Reply, say
from tests.support.model_client import Thread, failure, open_model
from tests.support.programs import require_program


@pytest.fixture
def certificate(scripted, tmp_path):
    """Puts the scripted model behind TLS, with a certificate that it signed itself."""
    file, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    kind = "req -x509 -nodes -newkey rsa:2048 -subj /CN=scripted -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([require_program("openssl"), *kind.split(), "-out", file, "-keyout", key], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file, key)
    scripted.socket = context.wrap_socket(scripted.socket, server_side=True)
    scripted.url = scripted.url.replace("http:", "https:")
    return file


async def test_a_private_authority_is_trusted_when_named(certificate, start, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    thread = await start("chat", say("Hello."))
    assert (await thread.ask()).message.text == "Hello."


async def test_an_unknown_authority_never_gets_the_key(certificate, start, scripted):
    thread = await start("chat", say("Hello."))
    with pytest.raises(ModelError, match=r"self.signed certificate.*set SSL_CERT_FILE"):
        await thread.ask()
    assert scripted.visits == []


async def test_rounds_share_a_connection_and_send_no_cookie(start, scripted, monkeypatch):
    accepted, accept = [], scripted.get_request
    monkeypatch.setattr(scripted, "get_request", lambda: accepted.append(accept()) or accepted[-1])
    thread = await start("chat", Reply("Hello.", headers={"set-cookie": "visitor=1"}))
    for _ in range(3):
        await thread.ask()
    assert len(accepted) == 1
    assert "cookie" not in scripted.requests[-1].headers


@pytest.fixture
def socks(scripted, monkeypatch):
    """A SOCKS5 proxy that notes each name that it is asked for, and leads all of them to the scripted model."""

    class Proxy(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(64)
            self.request.sendall(server.greeting)
            if not (asked := self.request.recv(512)):
                return
            server.names.append(asked[5:-2].decode())
            self.request.sendall(b"\5\0\0\1" + bytes(6))
            scripted.finish_request(self.request, self.client_address)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as server:
        server.daemon_threads, server.names, server.greeting = True, [], b"\5\0"
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{server.server_address[1]}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


async def test_a_socks_proxy_carries_the_request(socks, pool, scripted):
    scripted.script("GO", say("Hello."))
    scripted.pages["/v1/models"] = {"data": [{"id": "m", "max_model_len": 40_960, "owned_by": "vllm"}]}
    model = await open_model(pool, "http://llm.invalid/v1")
    reply = await Thread(model).ask()
    assert (reply.message.text, set(socks.names)) == ("Hello.", {"llm.invalid"})
    assert (model.context_window, reply.usage.cost_usd) == (40_960, None)  # a rented server is not free


async def test_a_proxy_that_speaks_no_socks_is_named(socks, pool):
    socks.greeting = b"HTTP/1.1 400 Bad Request\r\n\r\n"
    assert "ALL_PROXY" in await failure(Thread(await open_model(pool, "http://llm.invalid/v1")), retry=False)


async def test_a_hosted_provider_gets_more_tries_than_one_s_own_server(socks, start, pool, scripted):
    await start("chat", Reply("Bad gateway", status=502))
    assert "after 8 attempts" in await failure(Thread(await open_model(pool, "http://llm.invalid/v1")))
