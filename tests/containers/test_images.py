"""Where a sandbox's image comes from."""

import dataclasses
import gzip
import hashlib
import http.server
import io
import json
import re
import secrets
import tarfile
import threading

import pytest
from support import REPOSITORY
from support.backends import BASE_IMAGE

from chalk.sdk import Settings, Unavailable, task_spec, ticket_spec
from chalk.testing.backends import shell
from chalk_sandbox_docker.builds import add_text
from chalk_sandbox_docker.context import read_recipe
from chalk_sandbox_docker.images import host_authorities

SOLVE = {"agent": "command", "agent_options": {"run": "cp /answer answer.txt"}}


def resolve(room, project):
    job = room.job(project)
    return room.wait(room.runner.backend(job.settings.backend).resolve_image(task_spec(job.task, job.settings)))


def test_the_default_image_has_its_tools(room, project):
    script = "type git jq rg make python python3 >&2 && echo 'int main(){return 7;}' | cc -xc -; ./a.out; echo $?"
    script += "; node --print '6 * 7'; claude --version"
    seen = shell(room, ticket_spec("T-1", Settings.load(project.root)), script)
    assert re.search(r"^7\n42\n[\d.]+ \(Claude Code\)$", seen, re.MULTILINE), seen


@pytest.mark.parametrize("job", ["task", "ticket"])
def test_in_the_default_image_the_student_has_its_name_and_can_write_only_to_ram_disks(room, project, job):
    """The base gives uid 1000 another name, and a home."""
    planned = room.job(project.task())
    spec = task_spec(planned.task, planned.settings) if job == "task" else ticket_spec("T-1", planned.settings)
    script = "id -un; id -gn; find / -xdev -type d,f -writable -exec stat --file-system --format=%T {} + 2>/dev/null"
    user, group, *kinds = shell(room, spec, f"{script}; true").split()
    assert (user, group, set(kinds)) == ("student", "student", {"tmpfs"})


def test_a_build_trusts_the_hosts_authorities_and_takes_no_key(tmp_path, monkeypatch):
    certificate = "-----BEGIN CERTIFICATE-----\r\nbWFkZSB1cA==\r\n-----END CERTIFICATE-----"
    key = "-----BEGIN PRIVATE KEY-----\nc2VjcmV0\n-----END PRIVATE KEY-----\n"
    (bundle := tmp_path / "bundle.pem").write_text(f"\ufeff{certificate}\n{key}{certificate}")
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(bundle))
    found = host_authorities()
    assert sum("bWFkZSB1cA==" in each for each in found) == 1
    assert "c2VjcmV0" not in "".join(found)


@pytest.mark.parametrize("engine", ["podman"], indirect=True)
def test_a_failed_build_of_the_default_image_says_why_and_keeps_the_old_one(engine, project):
    before = engine.inspect("chalk-sandbox:local")["Id"]
    said = project.chalk("sandbox", "build", "--backend", engine.name, "--base", "Not A Name", status=1).stderr
    assert "could not build chalk-sandbox:local" in said or "refused" in said
    assert engine.inspect("chalk-sandbox:local")["Id"] == before


def test_a_named_image_must_be_there(room, project):
    error = room.run(project.task(), image="chalk-test:absent").error
    assert "has no image chalk-test:absent" in error
    assert "--pull" in error


@pytest.fixture
def served_image(docker):
    """The name of an image of one file, on a registry that listens on loopback."""

    def blob(kind, data):
        blobs[digest := f"sha256:{hashlib.sha256(data).hexdigest()}"] = data
        return {"mediaType": f"application/vnd.docker.{kind}", "size": len(data), "digest": digest}

    class Registry(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            body = blobs.get(self.path.rpartition("/")[2], json.dumps(manifest).encode())
            self.send_response(200)
            self.send_header("Content-Type", manifest["mediaType"])
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    with tarfile.open(fileobj=(layer := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("pulled"))
    files = {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"]}
    config = {"os": "linux", "architecture": "amd64", "config": {"Env": ["FROM=registry"]}, "rootfs": files}
    blobs = {}
    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
        "config": blob("container.image.v1+json", json.dumps(config).encode()),
        "layers": [blob("image.rootfs.diff.tar.gzip", gzip.compress(layer.getvalue()))],
    }
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever).start()
        yield (name := f"127.0.0.1:{server.server_port}/tiny:1")
        server.shutdown()
    docker("rmi", name)


def test_an_image_is_fetched_only_with_pull(new_room, project, served_image):
    project.task(f"image = {served_image!r}")
    with pytest.raises(Unavailable, match="--pull"):
        resolve(new_room(backend="docker"), project)
    assert resolve(new_room(backend="docker", pull=True), project).env["FROM"] == "registry"


def test_a_dockerfile_is_built_again_only_when_what_it_uses_changes(room, project):
    project.write("Dockerfile", f"FROM {BASE_IMAGE}\nCOPY answer /\nENV MARK={secrets.token_hex(4)}\n")
    project.write("answer", "42")
    first = resolve(room, project.task()).id
    assert room.run(project, **SOLVE).score == 1
    project.write("answer", "42")
    project.write("root_data/key", "new")
    assert resolve(room, project.task("# edited")).id == first
    project.write("answer", "43")
    assert resolve(room, project).id != first


def test_a_build_cannot_copy_answers(room, project):
    project.write("Dockerfile", f"FROM {BASE_IMAGE}\nCOPY . /copied\n")
    project.write(".dockerignore", "\ufeffignored\r\n\r\n# a comment\r\n!root_data\r\n!src/environment/tasks/*\r\n")
    private = ("root_data/key", "runs/1/events.jsonl", ".git/x", ".env", "out/1/batch.json", "out/1/a", "a/root_data/b")
    kept_by_open_run = ("rollouts/1/.work/0a", "rollouts/1/example.1/events.jsonl")
    for name in ("ignored", "public", "repos/a.git/HEAD", ".env.local", *private, *kept_by_open_run):
        project.write(name, "x")
    assert room.seat(project.task()).bash("cd /copied; find . -type f ! -iname '*docker*'").split() == ["./public"]
    project.write("keys/1", "x")
    assert "Move it under root_data/" in room.run(project.task("root_data = 'keys'")).error


def test_a_failed_build_names_the_file_and_shows_the_end_of_its_output(room, project):
    project.write("Dockerfile", f"FROM {BASE_IMAGE}\nRUN echo $((6 * 7)) pencils; false\n")
    error = room.run(project.task()).error
    assert f"could not build {project.root}/Dockerfile" in error
    assert "42 pencils" in error


@pytest.mark.parametrize("saved", ["{}\n", "\ufeff{}\r\n\r\n", "\n# a comment\n  {}  \n"])
@pytest.mark.parametrize("line", ["FROM chalk-sandbox:local", "from --platform=linux/amd64 chalk-sandbox:local as a"])
def test_a_dockerfiles_base_is_found_however_it_was_saved(project, saved, line):
    file = project.write("Dockerfile", saved.format(line).encode())
    assert read_recipe(file).bases == ["chalk-sandbox:local"]


def test_local_runs_an_images_files(docker, local, project):
    project.write("Dockerfile", f"FROM {BASE_IMAGE}\nENV FLAVOUR=mint\nRUN echo 42 > /answer && chown 7:8 /answer\n")
    student = local.seat(project.task())
    seen = student.bash("echo $FLAVOUR; stat -c %u:%g /answer; type -P gcc; cp /answer answer.txt")
    assert seen.split() == ["mint", "7:8"]
    assert student.score() == 1
    assert docker("ps", "--all", "--quiet", f"--filter=label=chalk.project={local.runner.settings.project}") == ""


@pytest.mark.parametrize(
    ("stack", "command", "printed"),
    [
        ("Python", "python -c 'import iniconfig, sys; print(sys.prefix)'", "/opt/venv"),
        ("Go", """echo 'package main; func main() { println(42) }' > main.go && go run main.go""", "42"),
    ],
    ids=["Python", "Go"],
)
def test_the_manuals_images_build_and_work(new_room, project, stack, command, printed):
    page = (REPOSITORY / "docs/your-own-stack.md").read_text()
    example = re.search(rf"## {stack}\n\s*```dockerfile\n(FROM chalk-sandbox:local\n.*?)```", page, re.DOTALL)[1]
    recipe = project.write("Dockerfile", example)
    project.write("requirements.txt", "iniconfig\n")
    project.write("go.mod", "module example\n\ngo 1.19\n")
    spec = dataclasses.replace(ticket_spec("T-1", Settings.load(project.root)), dockerfile=recipe)
    room = new_room(backend="docker", build_network="host")
    assert shell(room, spec, command) == f"{printed}\n"


def test_the_first_run_builds_the_default_image(engine, new_room, project, monkeypatch):
    monkeypatch.setattr("chalk_sandbox_docker.images.DEFAULT", "chalk-test:unbuilt")
    monkeypatch.setattr("chalk_sandbox_docker.images._agents_files", lambda _: ())  # hundreds of megabytes
    assert Settings.load(project.root).base_image == "node:22-bookworm-slim"
    error = new_room(backend=engine.name, base_image="Not A Name").run(project.task()).error
    assert "could not build chalk-test:unbuilt" in error or "refused" in error


def test_an_image_for_another_processor_gets_chalks_layer(engine, new_room, project, tmp_path):
    """Only its label is foreign, so it needs no emulator."""
    name, layers = "localhost/chalk-test:foreign", engine.inspect(BASE_IMAGE)["RootFS"]["Layers"]
    config = {"os": "linux", "architecture": "s390x", "config": {}, "history": [{"created": "2020-01-01T00:00:00Z"}]}
    config["rootfs"] = {"type": "layers", "diff_ids": layers}
    with tarfile.open(relabelled := tmp_path / "foreign.tar", "w") as archive:
        add_text(archive, "layer", "")  # an engine does not read a layer that it has
        add_text(archive, "config.json", json.dumps(config))
        manifest = {"Config": "config.json", "RepoTags": [name], "Layers": ["layer"]}
        add_text(archive, "manifest.json", json.dumps([manifest]))
    engine("load", "--input", relabelled)
    assert engine.inspect(name)["Architecture"] == "s390x"
    spec = ticket_spec("T-1", Settings.load(project.root, image=name))
    assert shell(new_room(backend=engine.name), spec, "id -un") == "student\n"
