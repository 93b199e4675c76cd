"""The services that `chalk.toml` declares for a ticket."""

import pytest
from services.counting import COUNTER, GET, IMAGE, SERVE
from support import backends
from tickets.workshop import Workshop, as_toml, kept

TALLY = f"""
[services.tally]
command = "{SERVE} 7001"
port = 7001
files = "counter"
"""


def declare(shop, services, **settings):
    files = {"counter/counter.py": COUNTER, "get": GET}
    secret = shop.write("counter/ignored", "hush")
    secret.with_name("link").symlink_to(secret)
    shop.commit(files | {"chalk.toml": as_toml(shop.settings | settings) + services})
    shop.ticket()


def test_the_agent_and_the_rubric_reach_them_and_one_that_crashed_starts_again(tmp_path, backend):
    shop = Workshop(tmp_path / "code", backend=backend)
    image = f'image = "{IMAGE}"\n' if backends.ENGINES else ""
    other = TALLY.replace("tally", "other").replace("7001", "7002") + image
    declare(shop, TALLY + other, test_cmd="bash get tally:7001 && bash get other:7002")
    agent = """
        touch a
        bash get localhost:7001/add; bash get other:7002/ask/tally:7001; cat /proc/*/cmdline | grep -ac 'counter[.]py'
        /.chalk/python/bin/python -c 'import urllib.request as r; print(r.urlopen("http://other:7002").status)'
        until [[ ! $(bash get tally:7001/crash; bash get tally:7001/count) ]]; do :; done
    """
    assert kept(shop.work(agent), "answer.txt")[0].split() == ["120", "200"]
    shop.wait_for("It has been started again.")


@pytest.mark.parametrize(
    ("services", "setup_cmd", "status", "said"),
    [
        (TALLY.replace("port =", "prot ="), "true", 2, "The service tally: Unknown field 'prot'"),
        (TALLY + 'dockerfile = "counter/counter.py"', "true", 2, "a ticket builds no `dockerfile`"),
        (TALLY.replace("command = ", "command = 'ls; cat ignored link' #"), "true", 1, "counter.py\ncat: ign"),
        (TALLY, "bash get tally:7001/add", 1, "Setup used the service tally"),
    ],
    ids=["declaration", "dockerfile", "never-ready-and-only-tracked-files", "setup"],
)
def test_what_is_wrong_is_said_before_the_agent_starts(shop, services, setup_cmd, status, said):
    declare(shop, services, setup_cmd=setup_cmd)
    done = shop.chalk("ticket", "check", "T-1", status=status)
    assert said in done.stdout + done.stderr
