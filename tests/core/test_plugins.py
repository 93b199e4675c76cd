"""Plugins that are broken or that clash stop only what needs them."""

import json

import pytest

PACK = """
from chalk.plugin import Entry, ToolProvider, hookimpl

@hookimpl
def chalk_tool_providers():
    return [ToolProvider(__name__, {{"{0}": __name__ + "_tools:{0}"}})]
"""
TOOL = "from fastmcp.tools import ToolResult\ndef {0}() -> ToolResult:\n 'Doc.'\n return ToolResult({1!r})"


@pytest.fixture
def install(project, tmp_path, monkeypatch):
    """Puts a distribution where the CLI finds it."""
    site = tmp_path / "site"
    monkeypatch.setenv("PYTHONPATH", str(site))

    def install(name, source, tool=None):
        (about := site / f"{name}-1.0.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (about / "entry_points.txt").write_text(f"[chalk]\nplugin = {name}\n")
        (site / f"{name}.py").write_text(source.format(tool) if tool else source)
        if tool:
            (site / f"{name}_tools.py").write_text(TOOL.format(tool, name))

    return install


def test_a_broken_plugin_is_listed_and_stops_only_what_needs_it(project, install):
    install("crashing", "raise ImportError('no libfoo')")
    install("misspelt", "from chalk.plugin import hookimpl\n@hookimpl\ndef chalk_comands(): return []")
    listed = {each["name"]: each for each in map(json.loads, project.chalk("plugins", "--json").stdout.splitlines())}
    assert "no libfoo" in listed["crashing"]["error"]
    assert "chalk_comands" in listed["misspelt"]["error"]
    assert listed["chalk-sandbox-local"]["offers"]["sandbox_backends"] == ["local"]
    assert project.task().run()[0]["score"] == 1
    assert "no libfoo" in project.chalk("run", "--agent", "foo", status=2).stderr
    assert "no libfoo" in project.chalk("doctor", status=1).stdout


def test_a_clash_names_both_owners(project, install):
    hook = "from chalk.plugin import *\n@hookimpl\ndef chalk_agent_adapters(): return [Entry('none', 'x:y')]"
    install("rival", hook)
    install("first", PACK, "shout")
    install("second", PACK, "shout")
    assert "chalk-core and rival" in project.task().chalk("run", "--agent", "none", status=2).stderr
    assert "first and second" in project.task("tools = ['shout']").chalk("run", status=2).stderr


def test_a_projects_tool_replaces_a_packs_which_replaces_a_built_in(project, install):
    install("pack", PACK, "bash")
    project.task("steps = [Step('', lambda attempt: Score(1, attempt.transcript[-1]['text']), [{'tool': 'bash'}])]")
    assert project.run()[0]["steps"][0]["details"] == "pack"
    project.write("src/environment/tools/bash.py", TOOL.format("bash", "project"))
    assert project.run()[0]["steps"][0]["details"] == "project"


def test_doctor_notices_another_package_called_chalk(project, install):
    install("chalkpy", "")
    assert "chalkpy" in project.chalk("doctor", status=1).stdout
