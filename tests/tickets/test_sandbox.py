"""A ticket's sandbox as the student finds it, and what it cannot reach on the host."""

import os

import pytest
from tickets.workshop import kept

from chalk_git.source import SCRIPTS
from chalk_tickets.shell_syntax import scripts_run_by

LOOK = """
touch a
echo "$PWD $HOME $(git branch --show-current) $(cat .git/objects/info/alternates) $(git count-objects)"
df --output=fstype,size -BM /work /home/chalk | tail -n +2 | xargs
stat -f -c %T /chalk; git rev-list --count HEAD
touch /src.git/new /src.git/objects/new 2>&1 | grep -c 'Read-only'
cp /bin/true ~/ && cp /bin/true /work/ && ~/true && /work/true && echo programs run
grep -c 'alone on a ticket' /chalk/system-prompt.md
env | grep -c made-up || true
"""


def test_the_layout(anywhere):
    anywhere.ticket()
    secrets = dict.fromkeys(("GH_TOKEN", "GITHUB_TOKEN", "GITLAB_TOKEN", "SSH_AUTH_SOCK"), "made-up")
    (answer,) = kept(anywhere.work(LOOK, env=secrets), "answer.txt")
    assert answer.splitlines() == [
        "/work/repo /home/chalk chalk/T-1 /src.git/objects 0 objects, 0 kilobytes",
        "tmpfs 4096M tmpfs 1024M",
        "tmpfs",
        "2",
        "2",
        "programs run",
        "1",
        "0",
    ]


def test_the_scripts_work_by_their_arguments_alone(shop):
    shop.ticket()
    agent = """
        run() { bash -c "$(cat /scripts/$1)" "$@"; }
        base=$(git rev-parse HEAD)
        run commit.sh Nothing || echo refused
        run commit.sh Empty --allow-empty; touch a; run commit.sh Full
        git log --format='%an: %s' "$base.."
        run export.sh "$base"; git bundle list-heads /chalk/out.bundle | grep -c "$(git rev-parse HEAD)"
        touch scribble; echo more > a; run reset.sh; git status --porcelain
        mkdir empty; BASE=$(git rev-parse HEAD) run reset.sh; [[ -e empty ]] && echo "An empty folder stayed."
        touch ignored; : > .gitignore; BASE=$(git rev-parse HEAD) run reset.sh; ls ignored
    """
    (answer,) = kept(shop.work(agent, env={"CHALK_MOUNTS": f"{SCRIPTS}:/scripts"}), "answer.txt")
    assert answer.splitlines() == ["refused", "Pat O'Teacher: Full", "Pat O'Teacher: Empty", "1", "ignored"]


def test_what_the_users_git_obeys_does_not_reach_the_checkout(shop):
    shop.commit(ours := dict.fromkeys(["team/config", "tools/tidy"], "# Ours\n"))
    shop.ticket(switch=True)
    shop.git("config", "include.path", "../team/config")
    shop.git("config", "filter.tidy.smudge", "sh tools/tidy %f")
    result = shop.work("echo '# Theirs' | tee team/config > tools/tidy", status=3)
    assert result["reason"] == "The agent changed protected files: team/config, tools/tidy."
    assert {path: (shop.root / path).read_text() for path in ours} == ours


def test_a_commit_cannot_plant_a_link_among_the_evidence(shop):
    shop.commit(max_loops=1)
    shop.ticket(switch=True)
    (shop.root / "runs").mkdir()
    plant = "folder=runs/$(ls /runs); mkdir -p $folder; ln -s elsewhere $folder/003-T-1-verify"
    result = shop.work(plant, status=3, env={"CHALK_MOUNTS": f"{shop.root}/runs:/runs"})
    assert result["cause"] == "protected_file" and not os.path.islink(f"{result['dir']}/003-T-1-verify")


@pytest.mark.parametrize(
    "command",
    [
        "timeout 5m ./check.sh",
        "bash -euo pipefail check.sh",
        "(cd app && make) && ./check.sh",
        "bash -c 'make && ./check.sh'",
        "CI=1 nice -n 10 sh check.sh",
        ". check.sh",
    ],
)
def test_the_rubrics_script_is_found(command):
    assert "check.sh" in scripts_run_by(command)
