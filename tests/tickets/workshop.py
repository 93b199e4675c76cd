"""A real repository with tickets, and shell commands that stand in for a model."""

import json
from pathlib import Path

from chalk.testing import Project, wait_until
from chalk.testing.transports import commit, git, new_repository

DO_AS_TOLD = """
prompt=$(cat)
[[ $CHALK_READ_ONLY ]] && { echo APPROVED; exit; }
name=$(sed -n 's/^Write //p' <<<"$prompt" | head -1)
echo "the $name" > "$name"
"""


def as_toml(settings):
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())


class Workshop(Project):
    def __init__(self, root, **settings):
        super().__init__(new_repository(root))
        self.settings = {"backend": "local", "test_cmd": "bash check.sh", "review": False} | settings
        self.commit({"check.sh": "! ls broken 2>/dev/null\n", ".gitignore": "ignored*\n", "README": "Read me.\n"})

    def git(self, *words):
        return git(self.root, "-c", "safe.directory=*", *words)

    def commit(self, files=(), **settings):
        self.settings |= settings
        return commit(self.root, {"chalk.toml": as_toml(self.settings), **dict(files)})

    def ticket(self, *checkpoints, name="T-1", spec=None, switch=False):
        """Make a ticket with git alone, which saves a call of the CLI."""
        self.git("switch", "--quiet", "--create", f"chalk/{name}")
        spec = spec or "# Files\n\n" + "".join(f"- [ ] {text}\n" for text in checkpoints or ["Write a"])
        tip = commit(self.root, {f"specs/{name}.md": spec})
        if not switch:
            self.git("switch", "--quiet", "main")
        return tip

    def work(self, agent=DO_AS_TOLD, *names, status=0, **how):
        """The last result of `chalk ticket run`."""
        return self.results("ticket", "run", *(names or ["T-1"]), *flags(agent), status=status, **how)[-1]

    def results(self, *words, **how):
        return [json.loads(line) for line in self.chalk(*words, "--json", **how).stdout.splitlines()]

    def begin(self, agent, *names):
        """`chalk ticket run`, running."""
        return self.start("ticket", "run", *(names or ["T-1"]), "--json", *flags(agent), start_new_session=True)

    def wait_for(self, text):
        """Until the text has been said about T-1."""
        log = self.root / ".git/chalk/T-1.log"
        wait_until(lambda: log.exists() and text in log.read_text())

    def tip(self, branch="chalk/T-1"):
        return self.git("rev-parse", branch)

    def show(self, path, branch="chalk/T-1"):
        return self.git("show", f"{branch}:{path}")

    def changed(self, branch="chalk/T-1", since="main"):
        return self.git("diff", "--name-only", since, branch).split()


def flags(agent):
    return ["--agent", "command", "-A", f"run={agent}"]


def stages(result):
    return [folder.name.rpartition("-")[2] for folder in sorted(Path(result["dir"]).glob(f"*-{result['ticket']}-*"))]


def kept(result, name, kind="loop"):
    """One of the files in `io/`, from each stage of a kind."""
    return [path.read_text() for path in sorted(Path(result["dir"]).glob(f"*-{result['ticket']}-{kind}/io/{name}"))]
