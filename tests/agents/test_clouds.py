"""Azure, Bedrock and Vertex, proxies and private certificates. Every credential here is made up."""

import json
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest
from support.briefs import brief
from support.model_server import Call, CutOff, Fail, ModelServer, in_order

from rebut.agents.base import Binding, Busy, NotLoggedIn
from rebut.agents.providers import build
from rebut.errors import AgentError, InputError

KEY = "dummy-key-0123456789"
TURN = '{"said": "yes"}'
CLAUDE_ON_BEDROCK = "bedrock:us.anthropic.claude-sonnet-4-6"
# An agent, its variables, the start of the path that it asks, and a part of its authorization.
WAYS = [
    ("azure:mine", "azure", "/openai/v1/chat/completions", KEY),
    ("azure:mine", "azure versioned", "/openai/deployments/mine/chat/completions?api-version=", KEY),
    ("azure-responses:gpt-5.6-sol", "azure", "/openai/v1/responses", KEY),
    (CLAUDE_ON_BEDROCK, "bedrock signed", "/model/us.anthropic.", "AWS4-HMAC-SHA256 Credential=AKIADUMMY"),
    (CLAUDE_ON_BEDROCK, "bedrock bearer", "/model/us.anthropic.", f"Bearer {KEY}"),
    ("vertex:gemini-3.8-flash", "vertex", "/v1beta1/projects/mine/locations/global/", f"Bearer {KEY}"),
    ("vertex:claude-sonnet-4-6", "vertex", "/projects/mine/locations/global/publishers/anthropic", KEY),
    ("anthropic:claude-sonnet-4-6", "gateway", "/v1/messages", f"Bearer {KEY}"),
]
every_cloud = pytest.mark.parametrize(("value", "settings"), [WAYS[n][:2] for n in (0, 3, 5, 6)])


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """An SDK that lacks credentials asks a metadata address. Nothing here may, so nothing can."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    tried, resolve, connect = [], socket.getaddrinfo, socket.socket.connect

    def allow(host):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            tried.append(host)
            raise OSError("This test reaches only loopback.")

    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *a, **k: allow(host) or resolve(host, *a, **k))
    monkeypatch.setattr(socket.socket, "connect", lambda self, to: allow(to[0]) or connect(self, to))
    yield
    assert tried == []


@pytest.fixture
def secure(server, tmp_path):
    """The same scripted model over TLS, with a certificate that nobody trusts."""
    if not shutil.which("openssl"):
        pytest.skip("This needs openssl, which is not installed.")
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key"
    command = f"openssl req -x509 {key} -subj /CN=mine -addext subjectAltName=IP:127.0.0.1 -out cert"
    subprocess.run(command.split(), cwd=tmp_path, capture_output=True, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    listener = context.wrap_socket(socket.create_server(("127.0.0.1", 0)), server_side=True)
    with ModelServer(server.step, listener) as secure:
        secure.url, secure.certificate = secure.url.replace("http", "https"), str(tmp_path / "cert")
        yield secure


@pytest.fixture
def agent(server, secure, monkeypatch, tmp_path):
    server.script = in_order(TURN)
    server.pages["/token"] = {"access_token": KEY, "expires_in": 3600}
    # Google's client takes the address for this kind of login from the file, which is not so for a user's.
    login = {
        "type": "external_account_authorized_user",
        **dict.fromkeys(("refresh_token", "client_id", "client_secret"), "dummy"),
        "token_url": f"{server.url}/token",
    }
    (tmp_path / "google.json").write_text(json.dumps(login))
    variables = {
        "azure": {"AZURE_OPENAI_ENDPOINT": f"{server.url}/", "AZURE_OPENAI_API_KEY": KEY},
        "versioned": {"OPENAI_API_VERSION": "2024-10-21"},
        "bedrock": {
            "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": secure.url,
            "AWS_CA_BUNDLE": secure.certificate,
            "AWS_REGION": "us-east-1",
        },
        "signed": {"AWS_ACCESS_KEY_ID": "AKIADUMMY", "AWS_SECRET_ACCESS_KEY": KEY},
        "bearer": {"AWS_BEARER_TOKEN_BEDROCK": KEY},
        "vertex": {
            "GOOGLE_VERTEX_BASE_URL": server.url,
            "GOOGLE_CLOUD_PROJECT": "mine",
            "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "google.json"),
        },
        "gateway": {"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_AUTH_TOKEN": KEY},
    }

    def agent(value, settings="", **slot):
        for name, text in (item for each in settings.split() for item in variables[each].items()):
            monkeypatch.setenv(name, text)
        return build(Binding(value, *value.split(":", 1), **slot))

    return agent


@pytest.mark.parametrize(("value", "settings", "path", "authorization"), WAYS)
async def test_a_turn_with_a_tool_goes_through(
    agent, server, workspaces, value, settings, path, authorization
):
    server.script = in_order(Call("read", {"path": "notes.md"}), TURN)
    reply = await agent(value, settings).speak(brief(), workspaces())
    request = server.requests[-1]
    assert (reply.answer, reply.usage.calls, reply.usage.tokens) == (TURN, 2, 240)
    assert reply.usage.cost or value == "azure:mine"
    assert "Pay twice." in request.results[0]
    assert request.path.startswith(path)
    assert authorization in request.headers.get("api-key", "") + request.headers.get("authorization", "")


@every_cloud
@pytest.mark.parametrize(
    ("step", "kind"), [(Fail(429), Busy), (Fail(403, f"No: {KEY}"), NotLoggedIn), (CutOff(TURN), AgentError)]
)
async def test_a_failure_is_told_once_and_by_its_kind(agent, server, workspaces, value, settings, step, kind):
    server.script = in_order(step)
    with pytest.raises(kind):
        await agent(value, settings).speak(brief(), workspaces())
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("value", "settings", "advice"),
    [
        (CLAUDE_ON_BEDROCK, "bedrock", "AWS credentials"),
        *((way[0], "vertex", "gcloud auth") for way in WAYS[5:7]),
    ],
)
async def test_missing_credentials_are_named(agent, workspaces, tmp_path, value, settings, advice):
    (tmp_path / "google.json").unlink()
    with pytest.raises(NotLoggedIn, match=advice):
        await agent(value, settings).speak(brief(), workspaces())


@pytest.mark.parametrize(
    ("value", "settings", "advice"),
    [
        ("azure:m", "", "Set AZURE_OPENAI_ENDPOINT"),
        ("bedrock:m", "signed", "Set AWS_REGION"),
        ("vertex:m", "", "Set GOOGLE_CLOUD_PROJECT"),
    ],
)
def test_a_missing_setting_is_named(agent, value, settings, advice):
    with pytest.raises(InputError, match=advice):
        agent(value, settings)


def test_bedrock_without_its_sdk_names_the_extra(agent, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.exceptions", None)
    with pytest.raises(InputError, match=r"rebut\[bedrock\]"):
        agent(CLAUDE_ON_BEDROCK, "bedrock signed")


@every_cloud
async def test_a_slots_server_is_not_sent_the_clouds_credentials(
    agent, server, secure, workspaces, value, settings
):
    await agent(value, settings, base_url=secure.url if "bedrock" in value else server.url).speak(
        brief(), workspaces()
    )
    assert "dummy" not in str(server.requests[0].headers).lower()


class Socks(StreamRequestHandler):
    """A SOCKS5 proxy that notes the host that it is asked for, and connects to the scripted model."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        self.server.hosts.append(self.rfile.read(self.rfile.read(5)[4] + 2)[:-2].decode())
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        self.server.model.finish_request(self.connection, self.client_address)


@pytest.fixture
def socks(server):
    with ThreadingTCPServer(("127.0.0.1", 0), Socks) as proxy:
        proxy.model, proxy.hosts = server, []
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google", "deepseek"])
async def test_a_socks_proxy_carries_all_but_loopback(
    agent, server, socks, workspaces, monkeypatch, provider
):
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{socks.server_address[1]}")
    for address in ("http://model.invalid", server.url):
        assert (await agent(f"{provider}:m", base_url=address).speak(brief(), workspaces())).answer == TURN
    assert socks.hosts == ["model.invalid"]


async def test_an_http_proxy_carries_a_turn(agent, server, workspaces, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", server.url)
    await agent("openai:m", base_url="http://model.invalid").speak(brief(), workspaces())
    assert server.requests[0].path == "http://model.invalid/chat/completions"


@pytest.mark.parametrize(
    ("name", "text"), [("ALL_PROXY", "socks4://me:hunter2@127.0.0.1:9"), ("SSL_CERT_FILE", "missing.pem")]
)
def test_a_bad_network_setting_is_named(agent, monkeypatch, name, text):
    monkeypatch.setenv(name, text)
    with pytest.raises(InputError, match=name) as caught:
        agent("openai:m")
    assert "hunter2" not in str(caught.value)


async def test_any_usual_variable_makes_a_certificate_trusted(agent, secure, workspaces, monkeypatch):
    seated = agent("openai:m", base_url=secure.url)
    with pytest.raises(AgentError, match="set SSL_CERT_FILE"):
        await seated.speak(brief(), workspaces())
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
        with monkeypatch.context() as patched:
            patched.setenv(name, secure.certificate)
            assert (await seated.speak(brief(), workspaces())).answer == TURN
