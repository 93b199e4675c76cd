import hashlib
import secrets
import socket
from pathlib import Path

import pytest
from tickets.workshop import DO_AS_TOLD, flags, kept, stages
from work.terminals import on_a_terminal

from chalk.sdk import cache_dir
from chalk_tickets.dependencies import inputs_of


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"setup_cmd": "echo no such package; exit 4"}, "status 4.\nno such package"),
        ({"setup_cmd": "sleep 600", "test_timeout_s": 1}, "did not finish in 1 s"),
        ({"test_cmd": "no-such-compiler main.c || exit 1"}, "lacks no-such-compiler"),
        ({"test_cmd": "python3 -c 'import no_such_package' |& tail -1; false"}, "lacks no_such_package"),
    ],
)
def test_an_environment_that_cannot_run_costs_no_turn(shop, settings, reason):
    shop.commit(**settings)
    shop.ticket()
    result = shop.work(status=1)
    assert (result["outcome"], stages(result)) == ("error", ["setup"]) and reason in result["reason"]


def test_an_old_bash_is_named(shop, tmp_path):
    (bash := tmp_path / "old/bin/bash").parent.mkdir(parents=True)
    bash.write_text("#!/bin/sh\necho 4 4\n")  # as a bash 4.4 answers Chalk's question
    bash.chmod(0o755)
    shop.ticket()
    assert "bash 4.4" in shop.work(status=1, env={"CHALK_TOOLCHAINS": str(tmp_path / "old")})["reason"]


def test_the_cache_is_reused_never_poisoned_and_follows_the_lock_file(anywhere):
    shop = anywhere
    setup = "mkdir -p vendor; cp deps.lock vendor/; cp deps.lock ~/; echo $RANDOM$RANDOM > vendor/stamp"
    shop.commit({"deps.lock": "1"}, setup_cmd=setup, test_cmd="cmp deps.lock ~/deps.lock && cat vendor/*")
    for name in ("T-1", "T-2", "T-3"):
        shop.ticket(name=name)
    first = shop.work(DO_AS_TOLD + "echo poison > vendor/extra")
    (installed,) = kept(first, "rubric.log", "setup")
    assert kept(first, "rubric.log", "verify") == [installed] and shop.changed() == ["a", "specs/T-1.md"]

    second = shop.work("printf 2 > deps.lock", "T-2")
    assert kept(second, "rubric.log", "setup") == [installed]
    assert [path.parts[-3].rpartition("-")[2] for path in sorted(Path(second["dir"]).glob("*/io/setup.log"))] == [
        "loop",
        "verify",
    ]
    assert kept(shop.work(DO_AS_TOLD, "T-3"), "rubric.log", "verify") == [installed]


def test_the_cache_keeps_links_and_modes_and_a_damaged_one_is_made_again(shop):
    tool = f"echo ran # {secrets.token_hex()}"
    setup = f"mkdir -p vendor/bin /work/store; printf %s '{tool}' > /work/store/tool; chmod 555 /work/store/{{tool,}}"
    setup += "; ln /work/store/tool vendor/bin; ln -s bin/tool vendor/link"
    shop.commit(setup_cmd=setup, test_cmd="vendor/link && stat -c '%h links' vendor/bin/tool")
    for runs_setup in (True, False):
        said = shop.chalk("ticket", "check").stderr
        assert "ran\n2 links" in said and ("Running setup" in said) == runs_setup
    (content,) = cache_dir().glob(f"dependencies-*/contents/{hashlib.sha256(tool.encode()).hexdigest()}")
    content.write_text("echo bad\n")
    assert "they were dropped" in shop.chalk("ticket", "check", status=1).stderr
    assert "Running setup" in shop.chalk("ticket", "check").stderr


def test_after_the_loop_limit_a_lost_cache_is_rebuilt_from_the_persons_commit(shop):
    shop.commit(setup_cmd="echo * > ~/seen", test_cmd="cat ~/seen", max_loops=1)
    shop.ticket("Write planted", "Write b")
    assert (shop.work(status=3)["cause"], shop.changed()) == ("limit", ["planted", "specs/T-1.md"])
    (seen,) = kept(shop.work(env={"CHALK_SETUP_CMD": "echo again * > ~/seen"}), "rubric.log", "verify")
    assert seen == "again README chalk.toml check.sh specs\n"


def test_only_setup_on_a_persons_commit_has_a_way_out(shop):
    report = '[[ $HTTPS_PROXY == *@* ]] && echo "It has the password." || echo "It has none."'
    shop.commit({"deps.lock": "1"}, setup_cmd=report, test_cmd=report)
    shop.ticket()
    result = shop.work(f"{report}; echo 2 > deps.lock")
    assert kept(result, "setup.log", "setup") == ["It has the password.\n"]
    later = [*kept(result, "*.log"), *kept(result, "*.log", "verify"), *kept(result, "answer.txt")]
    assert [text.strip() for text in later] == ["It has none."] * 5


def test_with_no_allow_a_detention_names_the_host_that_the_agent_wanted(shop):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        shop.ticket()
        agent = f"no_proxy= NO_PROXY= git ls-remote http://{address}/index || echo BLOCKED: no index"
        assert f"was refused {address}" in shop.work(agent, status=3)["reason"]


def test_a_refused_address_is_named(shop):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        shop.commit(setup_cmd=f"no_proxy= NO_PROXY= git ls-remote http://{address}/index")
        shop.ticket()
        reason = shop.work(status=1)["reason"]
    assert f"It was refused {address}." in reason and "`allow`" in reason


def test_output_and_refusals_are_shown_while_the_rubric_runs_and_in_the_detention(shop):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        fetch = f"no_proxy= NO_PROXY= git ls-remote http://{address}/index"
        shop.commit(test_cmd=f"[[ ! -e a ]] || {{ printf 'Fetching\\e[2J'; {fetch} &>/dev/null; sleep 600; }}")
        shop.ticket()
        words = ("ticket", "run", "T-1", *flags(DO_AS_TOLD))
        with shop.start(*words, env={"CHALK_ALLOW": "registry.invalid"}) as process:
            shop.wait_for(f"was refused {address}")
            shop.wait_for("| Fetching")
            process.terminate()
            assert "\x1b" not in process.communicate()[1]
    assert f"was refused {address}" in shop.results("ticket", "status")[0]["reason"]


def test_check_runs_setup_and_the_rubric_with_no_ticket(shop):
    shop.commit(setup_cmd="mkdir -p ~/.local/bin; cp /bin/echo ~/.local/bin/mine", test_cmd='mine "CI is $CI"')
    assert "CI is true" in shop.chalk("ticket", "check").stderr
    said = shop.chalk("ticket", "check", env={"CHALK_TEST_CMD": "echo FAILED t.py::test_a; false"}, status=1).stdout
    assert "Failing: t.py::test_a" in said
    assert (shop.results("ticket", "status"), shop.git("status", "--porcelain")) == ([], "")


def test_a_shell_has_the_tickets_work_and_setup_and_keeps_nothing(anywhere):
    shop = anywhere
    shop.commit({"deps.lock": "old\n"}, setup_cmd="echo Installing.; cp deps.lock ~/installed")
    shop.ticket()
    tip = shop.work("echo new > deps.lock")["commit"]
    command = "cat ~/installed; git commit -qm Mine --allow-empty; exit 7"
    assert shop.chalk("ticket", "shell", "T-1", "-c", command, status=7).stdout == "new\n"
    assert (shop.tip(), shop.results("ticket", "status")[0]["state"]) == (tip, "done")


def test_a_shell_on_a_terminal(anywhere):
    anywhere.ticket()
    with on_a_terminal(anywhere, "ticket", "shell") as (terminal, process):
        assert "job control" not in terminal.expect("/work/repo$ ")
        terminal.type('echo "$(git branch --show-current) at $(stty size </dev/tty)"; exit 5\r')
        terminal.expect("chalk/T-1 at 24 80")
        assert process.wait() == 5


def test_allow_has_both_the_users_hosts_and_the_projects(shop, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as mine, socket.create_server(("127.0.0.1", 0)) as projects:
        ports = [listener.getsockname()[1] for listener in (mine, projects)]
        (tmp_path / "chalk").mkdir()
        (tmp_path / "chalk/chalk.toml").write_text(f'allow = ["localhost:{ports[0]}"]')
        rubric = " && ".join(f": <>/dev/tcp/127.0.0.1/{port}" for port in ports)
        shop.commit(allow=[f"localhost:{ports[1]}"], test_cmd=rubric)
        for words in (["trust"], ["ticket", "check"]):
            shop.chalk(*words, env={"XDG_CONFIG_HOME": str(tmp_path)})


def test_an_agent_that_cannot_start_says_why(shop):
    shop.commit(max_failures=1)
    shop.ticket()
    reason = shop.work("./agent.sh", status=3)["reason"]
    assert "./agent.sh: No such file" in reason and "status 127" in reason


@pytest.mark.parametrize(("setup", "watched"), [("pip install -e .", {"fast.c"}), ("npm ci", set())])
def test_an_editable_install_runs_again_when_a_compiled_source_changes(setup, watched):
    assert inputs_of(setup, {"fast.c": "1", "slow.py": "2"}).keys() == watched
