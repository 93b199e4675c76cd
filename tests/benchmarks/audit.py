"""How long `chalk audit` takes on one ordinary task, as a whole command.

python tests/benchmarks/audit.py [REPEATS] [--backend NAME]
"""

import argparse
import json
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import chalk
from chalk.testing import Project

TARGET_S = 10


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("repeats", type=int, nargs="?", default=5)
    parser.add_argument("--backend", default="local")
    given = parser.parse_args()
    for example in ("starter", "demo"):
        with tempfile.TemporaryDirectory() as folder:
            project = Project(
                shutil.copytree(Path(chalk.__file__).with_name("examples") / example, Path(folder, example))
            )
            project.run("--backend", given.backend)  # fills the caches
            seconds = []
            for _ in range(given.repeats):
                started = time.perf_counter()
                report = json.loads(project.chalk("audit", "--json", "--backend", given.backend).stdout)
                seconds.append(time.perf_counter() - started)
        median = statistics.median(seconds)
        print(f"{example}: {median:.2f} s for {report['runs']} runs (target on local: under {TARGET_S} s)")


if __name__ == "__main__":
    main()
