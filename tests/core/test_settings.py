"""Where settings come from, and which of them need consent."""

import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chalk.sdk import Settings, UsageError, parse_size


@pytest.fixture
def user_file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    path = Path(os.environ["XDG_CONFIG_HOME"], "chalk/chalk.toml")
    path.parent.mkdir(parents=True)
    return path


def test_flags_then_variables_then_the_project_then_the_user(project, user_file, monkeypatch):
    user_file.write_text('model = "user"')
    assert Settings.load(project.root).model == "user"
    project.write("chalk.toml", 'model = "project"')
    assert Settings.load(project.root).model == "project"
    monkeypatch.setenv("CHALK_MODEL", "variable")
    assert Settings.load(project.root, model=None).model == "variable"
    assert Settings.load(project.root, model="flag").model == "flag"


def test_a_file_as_people_save_it(project):
    project.write("chalk.toml", b'\xef\xbb\xbf\r\nMemory-MB = 512\r\n\r\nstudent_dependencies = ["a"]\r\n')
    settings = Settings.load(project.root)
    assert (settings.memory_mb, settings.student_dependencies) == (512, ["a"])


def test_variables_hold_numbers_and_lists(project, monkeypatch):
    monkeypatch.setenv("CHALK_CPUS", "1.5")
    monkeypatch.setenv("CHALK_PASS_ENV", "A, B")
    settings = Settings.load(project.root)
    assert (settings.cpus, settings.pass_env) == (1.5, ["A", "B"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('bakend = "local"', "Did you mean 'backend'"),
        ('memory_mb = "lots"', "memory_mb cannot be 'lots'"),
        ("memory_mb = -1", "at least"),
        ('student_dependencies = "pytest"', "student_dependencies"),
        ("backend = local", "line 1"),
    ],
)
def test_a_mistake_is_named_with_its_file(project, text, message):
    project.write("chalk.toml", text)
    with pytest.raises(UsageError, match=f"chalk.toml.*{message}"):
        Settings.load(project.root)


def test_a_misspelt_variable(project, monkeypatch):
    monkeypatch.setenv("CHALK_BAKEND", "local")
    with pytest.raises(UsageError, match="Did you mean CHALK_BACKEND"):
        Settings.load(project.root)


def test_options_for_one_agent_do_not_reach_another(project):
    project.write("chalk.toml", 'agent = "command"\nagent_options = { run = "true" }')
    assert Settings.load(project.root, agent="command").agent_options == {"run": "true"}
    assert Settings.load(project.root, agent="none").agent_options == {}


def test_consent_is_to_one_value_in_one_project(project, user_file, tmp_path):
    project.task().write("chalk.toml", 'pass_env = ["A"]')
    assert "chalk trust" in project.chalk("run", status=2).stderr
    assert "['A']" in project.chalk("trust").stdout
    assert Settings.load(project.root).pass_env == ["A"]

    (tmp_path / "chalk.toml").write_text('pass_env = ["A"]')
    with pytest.raises(UsageError, match="chalk trust"):
        Settings.load(tmp_path)
    project.write("chalk.toml", 'pass_env = ["A", "B"]')
    with pytest.raises(UsageError, match="chalk trust"):
        Settings.load(project.root)
    project.write("chalk.toml", 'pass_env = ["A"]')
    project.chalk("trust", "--revoke")
    with pytest.raises(UsageError, match="chalk trust"):
        Settings.load(project.root)


def test_the_users_own_file_needs_no_consent(project, user_file):
    user_file.write_text('pass_env = ["A"]')
    assert Settings.load(project.root).pass_env == ["A"]


@given(st.integers(1, 9999), st.sampled_from(["m", "M", "mb", " MiB", "g", "G", " GB", "GiB"]))
def test_sizes(number, unit):
    assert parse_size(f"{number}{unit}") == number << (20 if "m" in unit.lower() else 30)


@given(st.text())
def test_any_text_is_a_size_or_a_clear_error(text):
    try:
        assert parse_size(text) >= 1 << 20
    except UsageError as error:
        assert "512m" in str(error)
