"""Restoring a snapshot gives the same tree, whatever was done to it and whatever it started from."""

import dataclasses
import shlex

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from support import backends

from chalk.sdk import Identity, Sandbox, snapshots, task_spec
from chalk.testing import Classroom

# Each of these is there before the base is marked, and `/etc` and `/var` come from below an overlay.
BASE = "mkdir -p a/b/c b; for f in a/f a/b/f a/b/c/f b/f; do echo $f > $f; done"
PATHS = ["a", "a/b", "a/b/c", "a/f", "a/b/f", "a/b/c/f", "b", "b/f", "b/a", "n", "n/f", "odd \n\udcff"]
OUTSIDE = ["/var/lib", "/var/lib/f", "/var/cache", "/etc/shells", "/etc/pam.d", "/etc/pam.d/other", "/srv/f"]
VERBS = [
    "mkdir -p {0}", "echo $RANDOM > {0}", "echo more >> {0}", "rm -rf {0}", "mv -T {0} {1}", "cp -aT {0} {1}",
    "ln -T {0} {1}", "ln -sT {0} {1}", "ln -sT /var/log {1}", "mkfifo {0}.pipe", "chmod 2750 {0}", "chmod 0 {0}",
    "chown -h 1000:7 {0}", "truncate -s 300K {0}",
]  # fmt: skip
LISTING = r"""
cd {}; tops=". /srv /var/lib /var/cache /var/log /etc/shells /etc/pam.d"
find $tops -printf '%p %y %m %U %G %l\0' -type f -printf '%p %s %n\0' 2>/dev/null | sort -z | tr '\0' '\n' | cat -v
find $tops -type f -print0 2>/dev/null | sort -z | xargs -0r cksum | cat -v
"""


# Each example takes two sandboxes, which is too slow to shrink.
QUICK = settings(phases=[Phase.generate], suppress_health_check=list(HealthCheck))


def scripts(paths):
    quoted = st.sampled_from([path if "\n" not in path else r"$'odd \n\xff'" for path in paths])
    commands = st.builds(str.format, st.sampled_from(VERBS), quoted, quoted)
    return st.lists(commands, min_size=4, max_size=25).map("\n".join)


@settings(max_examples=40, parent=QUICK)
@given(first=scripts(PATHS + OUTSIDE), second=scripts(PATHS + OUTSIDE))
def test_two_snapshots_in_turn_give_the_same_trees(local, project, tmp_path, first, second):
    job = local.job(project.task())
    spec = task_spec(dataclasses.replace(job.task, identity=Identity.ROOT), job.settings)
    store = snapshots.ContentStore(tmp_path / "store")
    listing = LISTING.format(shlex.quote(spec.workdir))

    async def compare():
        backend = local.runner.backend(await local.runner.choose_backend(spec))
        async with Sandbox.start(backend, spec) as original, Sandbox.start(backend, spec) as copy:
            for sandbox in (original, copy):
                await sandbox.run(BASE)
                await snapshots.mark_base(sandbox)
            for script in (first, second):
                await original.run(script)
                await snapshots.restore(copy, store, [await snapshots.take(original, store, 1 << 30)])
                assert (await copy.run(listing)).stdout == (await original.run(listing)).stdout

    local.wait(compare())


@settings(max_examples=30, parent=QUICK)
@given(script=scripts(PATHS))
def test_a_fork_of_a_built_state_has_the_same_tree(local, project, script):
    parent = local.seat(project.task(f"build_cmd = {BASE!r}"))
    listing = LISTING.format("/workdir")
    parent.bash(f"({script}) 2>/dev/null; chmod -R u+rX .  2>/dev/null" if "chmod 0" in script else script)
    branch = local.fork(project, local.wait(parent.run.snapshot()))
    assert branch.bash(listing) == parent.bash(listing)
    local.dismiss()


@pytest.mark.parametrize("engine", backends.ENGINES)
def test_a_snapshot_from_local_with_an_image_is_restored_on_an_engine(classrooms, project, tmp_path, engine):
    project.task(f"""
        image = {backends.BASE_IMAGE!r}

        def setup(self):
            Path("/srv/app").mkdir()
            subprocess.run("cp -a /usr/share/git-core /srv/app; chown -R 1000 /srv/app /usr/share/git-core", shell=True)
    """)
    listing = "find /srv /usr/share/git-core /workdir -printf '%p %y %m %U\\n' | sort | cksum; cat answer.txt"
    room = Classroom(tmp_path, backend="local")
    try:
        parent = room.seat(project)
        parent.bash("cd /usr/share/git-core; mv templates renamed; rm -r contrib /srv/app/*/templates/hooks")
        parent.bash("cd /workdir; echo 42 > answer.txt")
        branch = classrooms(engine).fork(project, room.wait(parent.run.snapshot()))
        assert branch.bash(listing) == parent.bash(listing)
        assert branch.score() == 1
    finally:
        room.close()
