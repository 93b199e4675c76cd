"""Runs by the real Claude Code and by `builtin`, in Chromium. Only the model is scripted."""

import contextlib
import re
import socket

import pytest
from playwright.sync_api import expect
from view.stage import tile, viewing

from chalk_gateway.testing import Call, Say, ScriptedModel


@contextlib.contextmanager
def listening():
    """The address of a loopback port of this test's own, which takes connections and says nothing."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"127.0.0.1:{server.getsockname()[1]}"


def knock(address):
    """Asks the sandbox's proxy for a tunnel, and prints the first line of its answer."""
    proxy = "/dev/tcp/127.0.0.1/${http_proxy##*:}"
    return f"(exec 3<>{proxy}; printf 'CONNECT {address} HTTP/1.0\\r\\n\\r\\n' >&3; head -n 1 <&3)"


@pytest.mark.parametrize(("agent", "provider", "shell"), [("claude", "", "Bash"), ("builtin", "anthropic/", "bash")])
def test_costs_and_network_events(project, page, agent, provider, shell):
    model = f"{provider}claude-scripted"
    project.task().write("chalk.toml", "[prices.claude-scripted]\ninput = 1000\noutput = 0")
    with listening() as allowed, listening() as refused:
        command = f"{knock(allowed)}; {knock(refused)}; echo 42 > answer.txt"
        script = [Say("I will look around.", [Call(shell, {"command": command})], reasoning="Hm."), "Done."]
        with ScriptedModel(script) as upstream:
            env = upstream.env() | {"CHALK_ALLOW": allowed}
            (result,) = project.run("--backend", "local", "--agent", agent, "--model", model, env=env)
    assert (result["score"], result["cost_usd"]) == (1, pytest.approx(0.2))

    with viewing(project) as url:
        page.goto(url)
        expect(tile(page, "Cost").locator("strong")).to_have_text("$0.20")
        expect(page.locator("#main .facts")).to_contain_text(f'allow ["{allowed}"]')
        page.get_by_role("link", name="example #1").click()
        expect(page.locator("#run .facts")).to_contain_text("tokens 220cost $0.20")
        expect(page.locator("summary", has_text="100 in, 10 out")).to_contain_text(["$0.10", "$0.10"])
        expect(page.locator("summary", has_text=allowed)).to_contain_text("Network")
        expect(page.locator("summary", has_text=refused).locator(".badge")).to_have_text("refused")
        expect(page.locator(".student .prose")).to_have_text(["Hm.", "I will look around.", "Done."])
        expect(page.locator(".tool .head b")).to_have_text([shell])
        expect(page.locator(".command")).to_have_text(command)
        expect(page.locator(".answer")).to_contain_text(re.compile(" 200 .* 403 ", re.S))
        expect(page.locator(".verdict .badge")).to_have_text("1")
        expect(page.locator(".other b", has_not_text="Log")).to_have_count(0)
