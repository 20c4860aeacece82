import ssl
import subprocess

import pytest

from lsp_server.models.messages import ModelError
from tests.support.programs import require_program
from tests.support.scripted_model import Reply, say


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
