"""Finding a CLI's binary in its wheel."""

import pytest

from chalk.sdk import Fault
from chalk.testing import Project
from chalk_agent_cli import Program

PROGRAM = Program("made-up-cli", "made_up/bin/cli")


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Project(tmp_path / "site")
    site.write("made_up_cli-1.dist-info/METADATA", "Name: made-up-cli\nVersion: 1\n")
    site.write("made_up/data", "beside it")
    monkeypatch.syspath_prepend(site.root)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return site


@pytest.mark.parametrize(("mode", "copied"), [(0o755, False), (0o711, True)])
def test_the_student_can_run_it_whatever_the_umask_was(site, mode, copied):
    site.write(PROGRAM.path, "binary").chmod(mode)
    source = PROGRAM.mount(None).source
    assert source.is_relative_to(site.root) != copied
    assert (source / "bin/cli").stat().st_mode & 0o777 == 0o755
    assert (source / "data").read_text() == "beside it"


def test_a_wheel_without_it_is_a_clear_error(site):
    with pytest.raises(Fault, match="Reinstall"):
        PROGRAM.mount(None)
