"""Logging in to a cluster, and to a registry."""

import asyncio
import base64
import json

import pytest
from aiohttp import test_utils, web

from chalk.sdk import Fault, Unavailable
from chalk_sandbox_kubernetes import login, registry
from chalk_sandbox_kubernetes.api import Api


def count_pods():
    async def ask():
        api = await Api.connect(None, None)
        try:
            return api.namespace, len((await api.list_pods("a=b"))["items"])
        finally:
            await api.close()

    return asyncio.run(ask())


def test_a_pods_service_account(namespace, tmp_path, monkeypatch):
    host, port = namespace.cluster["server"].removeprefix("https://").split(":")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", port)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    (tmp_path / "token").write_text(namespace.token)
    (tmp_path / "namespace").write_text(namespace.name)
    (tmp_path / "ca.crt").write_bytes(base64.b64decode(namespace.cluster["certificate-authority-data"]))
    monkeypatch.setattr(login, "_SERVICE_ACCOUNT", tmp_path)
    assert count_pods() == (namespace.name, 0)


def test_a_credential_plugin_is_asked_again_when_its_token_is_refused(own_namespace, tmp_path):
    version = "client.authentication.k8s.io/v1"
    answers = [
        {"apiVersion": version, "kind": "ExecCredential", "status": {"token": each}}
        for each in ("stale", own_namespace.token)
    ]
    for number, answer in enumerate(answers):
        (tmp_path / f"answer-{number}").write_text(json.dumps(answer))
    script = f"cd '{tmp_path}'; cat answer-0; cp answer-1 answer-0"
    own_namespace.config["users"][0]["user"] = {
        "exec": {"apiVersion": version, "command": "sh", "args": ["-c", script]}
    }
    own_namespace.save()
    assert count_pods() == (own_namespace.name, 0)


def test_the_first_kubeconfig_chooses_the_context(namespace, tmp_path, monkeypatch):
    elsewhere = {"name": "other", "context": {"cluster": "test", "user": "admin", "namespace": "production"}}
    (tmp_path / "second").write_text(json.dumps({"current-context": "other", "contexts": [elsewhere]}))
    monkeypatch.setenv("KUBECONFIG", f"{namespace.kubeconfig}:{tmp_path / 'second'}")
    assert count_pods() == (namespace.name, 0)


@pytest.mark.parametrize("text", [None, "", "[", "clusters: []"])
def test_a_missing_or_broken_kubeconfig_is_named(tmp_path, monkeypatch, text):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    if text is not None:
        (tmp_path / "config").write_text(text)
    with pytest.raises(Unavailable, match=str(tmp_path)):
        count_pods()


@pytest.mark.parametrize(
    ("reference", "parts"),
    [
        ("postgres", ("registry-1.docker.io", "library/postgres", "latest")),
        ("postgres:16.1", ("registry-1.docker.io", "library/postgres", "16.1")),
        ("docker.io/lab/task:1", ("registry-1.docker.io", "lab/task", "1")),
        ("lab/task:1@sha256:ab", ("registry-1.docker.io", "lab/task", "sha256:ab")),
        ("localhost/task", ("localhost", "task", "latest")),
        ("registry.example:5000/a/b:c", ("registry.example:5000", "a/b", "c")),
    ],
)
def test_image_names_are_read_as_docker_reads_them(reference, parts):
    assert registry.parse(reference) == parts


def test_a_registry_that_gives_tokens_and_has_several_platforms(tmp_path, monkeypatch):
    password = base64.b64encode(b"ada:made-up").decode()
    platforms = [{"digest": each, "platform": {"os": "linux", "architecture": each}} for each in ("arm64", "amd64")]
    documents = {
        "manifests/1": {"manifests": platforms},
        "manifests/amd64": {"config": {"digest": "config"}},
        "blobs/config": {"config": {"User": "ada"}},
    }

    async def give_token(request):
        if request.headers.get("Authorization") != f"Basic {password}":
            raise web.HTTPUnauthorized
        return web.json_response({"token": request.query["scope"]})

    async def give_document(request):
        if request.headers.get("Authorization") != "Bearer repository:lab/task:pull":
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": f'Bearer realm="http://{request.host}/token"'})
        return web.json_response(documents[request.match_info["path"]])

    async def ask():
        app = web.Application()
        app.add_routes([web.get("/token", give_token), web.get("/v2/lab/task/{path:.*}", give_document)])
        async with test_utils.TestServer(app, host="127.0.0.1") as server:
            host = f"127.0.0.1:{server.port}"
            with pytest.raises(Fault, match="401"):
                await registry.describe(f"{host}/lab/task:1", "amd64")
            (tmp_path / "config.json").write_text(json.dumps({"auths": {host: {"auth": password}}}))
            with pytest.raises(Fault, match="the pods go to s390x nodes"):
                await registry.describe(f"{host}/lab/task:1", "s390x")
            return await registry.describe(f"{host}/lab/task:1", "amd64")

    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    found = asyncio.run(ask())
    assert found.config == {"User": "ada"}
    assert found.pinned_name.endswith(f"/lab/task:1@{found.digest}")
