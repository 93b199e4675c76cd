"""The network policy, against listeners that these tests start on loopback addresses."""

import asyncio
import base64
import ipaddress
import socket
import ssl
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.desks import open_desk

from chalk.sdk import UsageError, ticket_spec
from chalk.testing import events, wait_until
from chalk_gateway.network import rules
from chalk_gateway.network.rules import Rules, is_public

# Not in the sandbox's `no_proxy`, so clients ask the proxy for it, as for any other host.
ELSEWHERE = "127.0.0.2"


def said(result):
    return events(result, "message")[-1]["text"]


@pytest.fixture
def names(monkeypatch):
    """Makes `*.test` resolve to ELSEWHERE with no real lookup, and lists the names that were looked up."""
    real, asked = socket.getaddrinfo, []

    def resolve(host, *more, **named):
        if host.endswith(".test"):
            asked.append(host)
            host = ELSEWHERE
        return real(host, *more, **named)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return asked


@pytest.fixture
def as_if_public(monkeypatch):
    monkeypatch.setattr(rules, "is_public", lambda address: str(address) == ELSEWHERE)


@pytest.mark.parametrize("address", ["127.0.0.1", ELSEWHERE])
def test_a_listener_is_reached_only_once_it_is_allowed(classroom, project, listen, address):
    server, other = listen(address), listen(address)

    def get(via, target):  # the default image has no curl
        return f"(exec 3<>/dev/tcp/{via} && printf 'GET {target} HTTP/1.0\\r\\n\\r\\n' >&3 && cat <&3)"

    proxied = [get("127.0.0.1/${http_proxy##*:}", f"http://{each.at}/") for each in (server, other)]
    command = "; ".join([get(server.at.replace(":", "/"), "/"), *proxied])
    how = {"agent": "command", "agent_options": {"run": command}}
    assert "reached" not in said(classroom.run(project.task(), **how))
    assert not server.seen
    result = classroom.run(project.task(), **how, allow=[server.at])
    assert len(server.seen) == (2 if address == "127.0.0.1" else 1)
    assert f"{other.at} is not in the setting `allow`" in said(result)
    assert not other.seen
    assert {(each["port"], each["allowed"]) for each in events(result, "network")} == {
        (server.server_port, True),
        (other.server_port, False),
    }


def test_a_refused_tunnel_says_why_in_what_clients_show(run, listen):
    server, other = listen(ELSEWHERE), listen(ELSEWHERE)
    fetch = f"import urllib.request; urllib.request.urlopen('https://{other.at}/')"
    result = run(f'python3 -c "{fetch}" 2>&1 | tail -1', allow=[server.at])
    assert f"403 Chalk: {other.at} is not in the setting `allow`" in said(result)


def test_a_body_and_a_tunnel_pass(run, listen):
    server = listen(ELSEWHERE)
    upload = f"head -c 3M /dev/zero | curl -s -H 'Expect:' -H 'Host: other.test' --data-binary @- {server.at}/a?b=c"
    assert said(run(f"{upload}; curl -sp {server.at}", allow=[ELSEWHERE])) == "reachedreached"
    _, path, headers, body = server.seen[0]
    assert (path, headers["host"], len(body)) == ("/a?b=c", server.at, 3 << 20)


def test_a_name_is_judged_by_its_address(run, listen, names):
    server = listen(ELSEWHERE)
    command = f"curl -s http://site.test:{server.server_port}/"
    for allow in (["site.test"], ["*"]):
        assert f"site.test is at {ELSEWHERE}, which is not public" in said(run(command, allow=allow))
    assert not server.seen
    assert said(run(command, allow=["site.test", server.at])) == "reached"


def test_a_name_that_is_not_allowed_is_not_looked_up(run, names):
    assert "not in the setting" in said(run("curl -s http://the-answer.other.test/", allow=["site.test"]))
    assert not names


def test_tools_have_hosts_of_their_own(run, listen):
    server = listen(ELSEWHERE)
    task = f"""
        def setup(self):
            Path("/workdir/port").write_text(os.environ["http_proxy"].rpartition(":")[2])

        def judge(self, attempt):
            import urllib.request
            mine = urllib.request.urlopen("http://{server.at}/judge").read() == b"reached"
            return mine and "reached" not in attempt.run("curl -s {server.at}").stdout
    """
    result = run(
        f"env; curl -s {server.at}; curl -s -x 127.0.0.1:$(cat port) {server.at}", task, tool_allow=[server.at]
    )
    assert (result.score, [path for _, path, *_ in server.seen]) == (1, ["/judge"])
    assert "proxy" not in said(result).lower()
    assert "proxy-authorization" not in server.seen[0][2]


def test_the_shell_tool_has_the_students_hosts_alone(local, project, listen):
    students, tools = listen(ELSEWHERE), listen(ELSEWHERE)
    student = local.seat(project.task(), allow=[students.at], tool_allow=[tools.at])
    assert "reached" in student.bash(f"curl -s {students.at}")
    assert "not in the setting" in student.bash(f"curl -s {tools.at}")


def test_public_access_ends_with_its_block(local, listen, as_if_public, tmp_path):
    public, private = listen(ELSEWHERE), listen("127.0.0.3")

    async def set_up():
        spec = ticket_spec("T-1", local.runner.settings)
        async with open_desk(local, spec, tmp_path / "runs/batch/1") as desk:

            async def shell(command):
                return (await desk.sandbox.run(command, env=env)).stdout

            async with desk.services["gateway"].public_access() as env:
                assert await shell(f"curl -s {public.at}") == "reached"
                assert "not public" in await shell(f"curl -s {private.at}")
                await shell(f"setsid curl -sp {public.at}/endless >/dev/null 2>&1 &")
                await asyncio.to_thread(wait_until, lambda: len(public.seen) == 2)
            await asyncio.to_thread(wait_until, public.hung_up.is_set)
            assert "not in the setting" in await shell(f"curl -s {public.at}")

    local.wait(set_up())
    assert (len(public.seen), private.seen) == (2, [])


def test_the_hosts_own_proxy_is_used(run, listen, names, as_if_public, monkeypatch, post):
    proxy = listen()
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://me:p%40ss@{proxy.at}")
    command = f"env; curl -s http://site.test/a; curl -sp http://site.test:81/; {post()}"
    result = run(command, allow=["site.test"], anthropic_base_url="http://model.test", model_retries=0)
    assert [each[:2] for each in proxy.seen][:3] == [
        ("GET", "http://site.test/a"),
        ("CONNECT", "site.test:81"),
        ("POST", "http://model.test/v1/messages"),
    ]
    assert {each[2]["proxy-authorization"] for each in proxy.seen} == {f"Basic {base64.b64encode(b'me:p@ss').decode()}"}
    assert "p%40ss" not in said(result)


def test_the_hosts_extra_certificates_are_trusted_and_their_key_stays(run, listen, monkeypatch, tmp_path, post):
    both = tmp_path / "both.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout /dev/stdout"
    both.write_bytes(subprocess.check_output([*make.split(), "-addext", f"subjectAltName=IP:{ELSEWHERE}"]))
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(both)
    server = listen(ELSEWHERE, tls)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(both))
    command = f"curl -s https://{server.at}/; grep -c PRIVATE $SSL_CERT_FILE; {post()} >/dev/null"
    result = run(command, allow=[server.at], anthropic_base_url=f"https://{server.at}", model_retries=0)
    assert said(result) == "reached0"
    assert server.seen[1][1] == "/v1/messages"


NOT_PUBLIC = """
    127.0.0.1 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 255.255.255.255
    :: ::1 fe80::1 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::
"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_addresses_that_are_not_public(address):
    assert not Rules(["*"]).reaches(ipaddress.ip_address(address), 443)


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"])
def test_addresses_that_are_public(address):
    assert is_public(ipaddress.ip_address(address))


@pytest.mark.parametrize(
    ("entry", "inside", "outside"),
    [
        (" HTTPS://Example.org/ ", ("example.org", 443), ("www.example.org", 443)),
        ("example.org:443", ("example.org", 443), ("example.org", 22)),
        ("*.example.org", ("a.b.example.org", 80), ("badexample.org", 80)),
        ("bücher.example.", ("xn--bcher-kva.example", 80), ("bucher.example", 80)),
        ("10.1.0.0/16", ("10.1.2.3", 80), ("10.2.0.1", 80)),
        ("[fd00::1]:80", ("fd00::1", 80), ("fd00::1", 81)),
        ("fd00::/64", ("fd00::9", 80), ("fd01::9", 80)),
        ("*", ("example.org", 80), ("localhost", 80)),
    ],
)
def test_entries(entry, inside, outside):
    assert Rules([entry]).names(*inside)
    assert not Rules([entry]).names(*outside)


@pytest.mark.parametrize("entry", ["example.org/path", "a b", "*example.org", "a:0", "a:99999", "localhost", "::1"])
def test_an_entry_that_would_mislead_is_refused(entry):
    with pytest.raises(UsageError, match=r"cannot be allowed|Add a port"):
        Rules([entry])


@given(st.text("ab.*:/[]-ü ", max_size=12))
def test_no_entry_opens_an_unrelated_host(entry):
    try:
        parsed = Rules([entry])
    except UsageError:
        return
    assert not parsed.names("example.org", 80) or entry.strip(" /[]") == "*"
