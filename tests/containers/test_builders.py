"""A Dockerfile is built as BuildKit builds it, or refused."""

import json
import os
import secrets
import subprocess

import pytest
from support.backends import BASE_IMAGE

from chalk_sandbox_docker.ignore import Ignored
from chalk_sandbox_docker.recipe import Recipe

HEREDOC = "RUN cat > /seen <<END\nfrom Text import it\nEND"
PLATFORM = "ARG TARGETOS\nRUN echo $TARGETOS > /seen"


def with_dockerfile(project, lines):
    project.write("Dockerfile", f"FROM {BASE_IMAGE}\nENV MARK={secrets.token_hex(4)}\n{lines}\n")
    return project.task()


@pytest.fixture
def client_settings(tmp_path, monkeypatch):
    """Gives Docker's command these settings, with or without its plugins."""

    def use(settings, *, plugins):
        folder = tmp_path / "client"
        (folder / "cli-plugins").mkdir(parents=True)
        if plugins:
            settings["cliPluginsExtraDirs"] = [os.path.join(os.environ.get("DOCKER_CONFIG", ""), "cli-plugins")]
        else:  # This one hides any that the system has.
            (folder / "cli-plugins/docker-buildx").symlink_to("/bin/false")
        (folder / "config.json").write_text(json.dumps(settings))
        monkeypatch.setenv("DOCKER_CONFIG", str(folder))

    return use


def test_buildx_builds_what_came_with_buildkit(classrooms, project):
    project.write("mounted", "bound\n")
    lines = [HEREDOC, PLATFORM.replace(">", ">>"), "RUN --mount=source=mounted,target=/m cat /m >> /seen"]
    student = classrooms("docker").seat(with_dockerfile(project, "\n".join(lines)))
    assert student.bash("cat /seen") == "from Text import it\nlinux\nbound\n"
    student.end_step()


@pytest.mark.parametrize(("lines", "named"), [(HEREDOC, "a heredoc"), (PLATFORM, "TARGETOS")])
def test_the_old_builder_is_not_given_what_it_gets_wrong(new_room, project, client_settings, lines, named):
    client_settings({}, plugins=False)
    error = new_room(backend="docker").run(with_dockerfile(project, lines)).error
    assert f"Dockerfile uses {named}. Only BuildKit" in error


def test_podman_builds_rightly_or_refuses(new_room, project):
    room = new_room(backend="podman")
    assert room.seat(with_dockerfile(project, PLATFORM)).bash("cat /seen") == "linux\n"
    assert (
        "uses a heredoc. That needs Podman 4.8"
        in new_room(backend="podman").run(with_dockerfile(project, HEREDOC)).error
    )


@pytest.mark.parametrize(("backend_name", "plugins"), [("docker", True), ("docker", False), ("podman", False)])
def test_each_builder_takes_the_dockerfiles_own_ignore_file_and_needs_no_credential_helper(
    new_room, project, client_settings, backend_name, plugins
):
    client_settings({"credsStore": "absent", "credHelpers": {"registry.invalid": "absent"}}, plugins=plugins)
    project.write(".dockerignore", "kept\n")
    project.write("Dockerfile.dockerignore", "secret\nKEPT\nDockerfile*\n.dockerignore\n")
    for name in ("kept", "secret"):
        project.write(name, "x")
    student = new_room(backend=backend_name).seat(with_dockerfile(project, "COPY . /copied"))
    assert student.bash("cd /copied; find . -type f") == "./kept\n"


def test_buildx_and_chalk_ignore_the_same_files(tmp_path):
    names = ["a.md", "README.md", "readme.md", "d/a.md", "d/e/a.md", "d/e/keep", "d/x.pyc", "top.pyc"]
    names += ["tmp1", "tmp12", "b1", "b2", "w*d", "wild", "f/g/h"]
    lines = ["*.md", "!README.md", "/d/e/", " ! d/e/keep ", "**/*.pyc", "tmp?", "b[^2]", r"w\*d", "./f/../f/**", "#b2"]
    for name in names:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).touch()
    (tmp_path / "in/.dockerignore").write_text("\n".join(lines))
    command = ["docker", "buildx", "build", "--quiet", "--file=-", f"--output={tmp_path}/out", tmp_path / "in"]
    subprocess.run(command, input=b"FROM scratch\nCOPY . /", check=True)
    theirs = sorted(str(path.relative_to(tmp_path / "out")) for path in (tmp_path / "out").rglob("*"))
    assert "d/e/keep" in theirs
    assert Ignored("\n".join(lines)).others_in(tmp_path / "in", lambda _: False) == theirs


@pytest.mark.parametrize(
    ("lines", "features"),
    [
        ("RUN echo $((1 << 4)) && cat <<< text\nRUN echo $TARGETARCH", []),
        ("ARG TARGETARCH=arm64\nCOPY --from=a --chown=1 b c\n# ARG TARGETOS", []),
        ("run true \\\n  # a comment\n  && cat <<-'A B' <<\"C\"\nARG TARGETOS\n\tC", ["a heredoc"]),
        ("COPY <<EOF /file\nRUN --mount=type=cache true\nEOF\nARG A BUILDARCH", ["a heredoc", "BUILDARCH"]),
        ("FROM base-${TARGETARCH}\nCOPY --exclude=*.key . /", ["TARGETARCH", "COPY --exclude"]),
        ("ADD https://forge.invalid/a.git#main /a", ["ADD of a git repository"]),
        ("# escape=`\nRUN `\n --network=none true", ["RUN --network"]),
    ],
)
def test_what_came_with_buildkit_is_recognised(lines, features):
    assert list(Recipe(lines).newer_features()) == features
