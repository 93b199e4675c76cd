"""A sandbox's default limits fit its machine, and what was asked for is kept."""

import pytest

from chalk.engine.fitting import fit_to_machine
from chalk.sdk import task_spec


@pytest.mark.parametrize(
    ("machine_mb", "resources", "settings", "limits_mb"),
    [
        (16384, "", {}, (8192, 4096)),
        (8192, "", {}, (7168, 3584)),
        (2048, "", {}, (1728, 864)),
        (400, "", {}, (200, 100)),
        (2048, "memory_mb=500", {}, (1000, 500)),
        (2048, "memory_mb=1500", {}, (1728, 864)),
        (2048, "disk_mb=1000", {}, (1728, 1000)),
        (2048, "memory_mb=2000", {}, (4000, 2000)),
        (2048, "", {"memory_mb": 3000}, (7096, 4096)),
        (2048, "", {"tmpfs_size": "100m"}, (1728, 100)),
    ],
)
def test_limits(local, project, machine_mb, resources, settings, limits_mb):
    job = local.job(project.task(f"resources = Resources({resources})"), **settings)
    spec = fit_to_machine(task_spec(job.task, job.settings), machine_mb << 20)
    assert (spec.quota.memory >> 20, spec.quota.disk >> 20) == limits_mb
    assert {disk.size for disk in spec.ram_disks} == {spec.quota.memory, spec.quota.disk}


def test_every_backend_knows_its_machine(classroom, project):
    classroom.run(project.task(), agent="none")
    assert classroom.runner.backend(classroom.runner.settings.backend).memory_size > 1 << 30
