"""conda's Pythons are built for an old C library, and lack some of `os`."""

import json
import subprocess

from support import REPOSITORY
from uv import find_uv_bin

PARTS = ["chalk_core", "plugins/chalk-judges", "plugins/chalk-tools", "sandbox_backends/chalk-sandbox-local"]


def test_the_demo_runs_on_condas_python(project, tmp_path):
    prefix = tmp_path / "conda"
    create = ["micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"]
    subprocess.run([*create, f"--prefix={prefix}", "python=3.14"], check=True)
    install = [find_uv_bin(), "pip", "install", "--quiet", "--no-sources", f"--python={prefix}/bin/python"]
    subprocess.run([*install, *(REPOSITORY / part for part in PARTS)], check=True)
    project.command = lambda: [str(prefix / "bin/chalk")]
    printed = project.chalk("demo", "--json", "--backend", "local").stdout
    assert [json.loads(line)["score"] for line in printed.splitlines()] == [1, 0, 0]
