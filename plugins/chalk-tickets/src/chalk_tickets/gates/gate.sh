git show "$BASE:./chalk.toml" | python3 -I -c '
import os, subprocess, sys, tomllib
written = tomllib.loads(sys.stdin.buffer.read().decode("utf-8-sig"))
settings = {key.lower().replace("-", "_"): value for key, value in written.items()}
os.environ["PATH"] = os.path.expanduser("~/.local/bin:") + os.environ["PATH"]
os.environ.update(settings.get("ticket_env", {}))
for command in (settings.get("setup_cmd", ":"), settings["test_cmd"]):
    if subprocess.run(["bash", "-c", command]).returncode:
        sys.exit("Failed: " + command)
'
