import pytest

from chalk.testing import Project

PEAK_MEMORY = '''
import resource
from fastmcp.tools import ToolResult

def peak_memory() -> ToolResult:
    """The most memory that the proctor has held, in KiB."""
    return ToolResult(content=str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
'''

TASK = """
tools = [*Base.tools, "peak_memory"]

def setup(self):
    Path("/workdir/locked").mkdir(mode=0o700)
    Path("/workdir/locked/key").write_text("secret")
    Path("/workdir/root-group").write_text("secret")
    os.chmod("/workdir/root-group", 0o660)
    Path("/tmp/anyones").write_text("old")
    os.chmod("/tmp/anyones", 0o666)
"""


@pytest.fixture(scope="module")
def seated(classrooms, backend, tmp_path_factory):
    """One sandbox for a module. Its tests must not use `classroom`, which dismisses everyone."""
    project = Project(tmp_path_factory.mktemp("tools")).task(TASK)
    project.write("src/environment/tools/peak_memory.py", PEAK_MEMORY)
    project.write("root_data/key", "secret")
    yield classrooms(backend).seat(project)
    classrooms(backend).dismiss()


@pytest.fixture
def student(seated):
    """In a new shell, with an empty folder `t` of the working directory."""
    seated.bash("rm -rf t; mkdir t; cd t", restart=True)
    return seated
