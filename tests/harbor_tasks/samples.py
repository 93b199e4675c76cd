"""Harbor task folders, and the rewards that Harbor 0.26 gives them (see benchmarks/harbor_rewards.py)."""

import platform
import struct
import textwrap

from services.counting import GET

BASE = "FROM chalk-test:base\nWORKDIR /app\n"
# Harbor's containers have no Python, and Debian's always have Perl.
PERL_COUNTER = r"""
use IO::Socket::INET;
my $server = IO::Socket::INET->new(LocalAddr => $ARGV[0], Listen => 9, ReuseAddr => 1) or die;
while (my $client = $server->accept) {
    my (undef, $action, $place) = split m{[/ ]+}, <$client>;
    <$client>;
    my $answer = $action eq "who" ? "$< - $ENV{WORD} " . `cat secret` : "";
    $answer = ++$count if $action eq "add";
    if ($action eq "ask") {
        my $next = IO::Socket::INET->new($place) or die;
        print $next "GET /add/\r\n\r\n";
        $answer = (<$next>)[-1];
    }
    local $SIG{PIPE} = "IGNORE";
    print $client "HTTP/1.0 200 OK\r\n\r\n$answer";
}
"""
DB_IMAGE = BASE + 'COPY count .\nCMD ["perl", "count", "0.0.0.0:7002"]\n'
# Only the front is on the student's network. No port is declared, and one listens on localhost alone.
SERVICES = """
services:
  main:
    networks: [near]
    extra_hosts: ["own.example:127.0.0.1"]
    depends_on: {front: {condition: service_healthy}}
  front:
    image: chalk-test:base
    container_name: tally
    user: "1234"
    working_dir: /site
    env_file: front.env
    volumes: [./site:/site, "scratch:/scratch"]
    command: sh -c "test -d /scratch && { perl count 127.0.0.1:7003 & perl count 0.0.0.0:7001; }"
    healthcheck: {test: "bash -c '</dev/tcp/localhost/7001 && </dev/tcp/localhost/7003'", interval: 1s}
    networks: [near, far]
    depends_on: {db: {condition: service_started}, first: {condition: service_completed_successfully}}
  db: {build: db, networks: [far]}
  first: {image: "chalk-test:base", entrypoint: ["true"], networks: [far]}
networks: {near: {}, far: {}}
volumes: {scratch: {}}
"""


def script(body):
    return f"#!/bin/bash\n{textwrap.dedent(body).strip()}\n"


def passes_if(condition):
    return script(f"if {condition}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt")


def steps(toml, *rewards):
    """Each step's solution earns its reward, and doing nothing earns 0.125."""
    files = {"task.toml": toml, "environment/Dockerfile": BASE}
    files["tests/test.sh"] = script("(cat earned || echo 0.125) > /logs/verifier/reward.txt")
    for name, reward in zip("abc", rewards, strict=False):
        files[f"steps/{name}/instruction.md"] = f"Step {name}."
        files[f"steps/{name}/solution/solve.sh"] = script(f"echo {reward} > earned")
    return files


def job(solve, condition, dockerfile="", toml="", **files):
    """A task whose solution runs `solve`, and whose tests ask whether `condition` holds."""
    return {
        "task.toml": toml,
        "instruction.md": "Do the job.",
        "environment/Dockerfile": BASE + dockerfile,
        "solution/solve.sh": script(solve),
        "tests/test.sh": passes_if(condition),
        **{f"environment/{name}": content for name, content in files.items()},
    }


def program_32(call, *arguments):
    """A 32-bit x86 program that makes one system call, and exits with the negative of its result."""
    registers = zip(b"\xb8\xbb\xb9\xba", (call, *arguments), strict=False)  # mov to eax, ebx, ecx and edx
    code = b"".join(struct.pack("<BI", *each) for each in registers)
    code += b"\xcd\x80\xf7\xd8\x89\xc3\xb8\x01\0\0\0\xcd\x80"  # int 0x80; neg eax; mov ebx, eax; exit
    base, headers = 0x8048000, 84
    size = headers + len(code)
    header = struct.pack("<16s2H5I6H", b"\x7fELF\1\1\1", 2, 3, 1, base + headers, 52, 0, 0, 52, 32, 1, 0, 0, 0)
    return header + struct.pack("<8I", 1, 0, base, base, size, size, 5, 0x1000) + code


HELLO = {
    "task.toml": 'version = "1.0"\n[metadata]\nauthor_name = "A"\n[environment]\ncpus = 1\nmemory = "1G"\n',
    "instruction.md": "<!-- canary GUID 123 -->\n\n# Greeting\nWrite $API_KEY to hello.txt.\n",
    "environment/Dockerfile": BASE + "ENV API_KEY=made-up\n",
    "solution/solve.sh": script("echo $API_KEY > hello.txt"),
    "tests/test.sh": passes_if("cmp -s /app/hello.txt /tests/expected.txt"),
    "tests/expected.txt": "made-up\n",
}

TASKS = {
    "hello": HELLO,
    "admin": {
        "task.toml": '[verifier.env]\nWHO = "${NOT_SET_ANYWHERE:-ada}"\n',
        "instruction.md": "Add the user ada, with a file in her home.",
        "environment/Dockerfile": "FROM chalk-test:base\n",
        "solution/solve.sh": script("useradd -m ada && su ada -c 'touch ~/mine'"),
        "tests/test.sh": script("""
            [ "$(stat -c %U /home/$WHO/mine)$PWD" = "$WHO/" ] && reward=0.75 || reward=0.25
            echo "{\\"reward\\": $reward, \\"style\\": 0}" > /logs/verifier/reward.json
            echo 0.1 > /logs/verifier/reward.txt
            exit 3
            """),
    },
    "service": {
        "task.toml": "",
        "instruction.md": "Serve a git repository on port 80.",
        "environment/Dockerfile": BASE,
        "solution/solve.sh": script("""
            git init -q site
            nohup git daemon --port=80 --listen=127.0.0.1 --export-all --base-path=/app > /dev/null 2>&1 &
            until git ls-remote git://127.0.0.1:80/site; do sleep 0.1; done
            """),
        "tests/test.sh": passes_if("git ls-remote git://127.0.0.1:80/site"),
    },
    "plain-user": {
        "task.toml": '[verifier]\nuser = "root"\n',
        "instruction.md": "Say who you are.",
        "environment/Dockerfile": "FROM chalk-test:base\nRUN useradd -m -u 1234 app\nUSER app\nWORKDIR /home/app\n",
        "solution/solve.sh": script("echo $(id -un) $HOME > who; touch /etc/owned"),
        "tests/test.sh": passes_if('[ "$(cat who) $(id -u)" = "app /home/app 0" -a ! -e /etc/owned ]'),
    },
    "prebuilt": {
        "task.toml": '[environment]\ndocker_image = "chalk-test:base"\nworkdir = "/srv"\nenv = {TIMES = "3"}\n'
        '[solution.env]\nPLUS = "1"\n',
        "instruction.md": "Multiply, and add one.",
        "environment/number": "7\n",
        "solution/solve.sh": script("echo $(( $(cat number) * TIMES + PLUS )) > product"),
        "tests/test.sh": passes_if('[ "$(cat /srv/product)$TIMES$PLUS" = 223 ]'),
    },
    "entrypoint": {
        "task.toml": '[environment.healthcheck]\ncommand = "test -e /run/ready"\ninterval_sec = 0.2\nretries = 200\n',
        "instruction.md": "Copy /run/ready here.",
        "environment/Dockerfile": BASE + 'COPY start /start\nENTRYPOINT ["bash", "/start"]\n',
        "environment/start": 'sleep 0.5; touch /run/ready; exec "$@"\n',
        "solution/solve.sh": script("cp /run/ready ."),
        "tests/test.sh": passes_if("test -e ready"),
    },
    "setgid": job(
        "mkdir /d; chgrp users /d; chmod 2770 /d; touch /d/new",
        '[ "$(stat -c %a /d) $(stat -c %G /d/new)" = "2770 users" ]',
    ),
    "chroot": job("chroot / touch /done", "test -e /done"),
    "setuid": job(
        "as-root touch /done; id -Gn > /team/groups",
        'test -O /team/groups -a -e /done -a "$(cat /team/groups)" = "users staff"',
        "RUN useradd -g users -G staff app && install -d -m 770 -g staff /team\n"
        "RUN install -m 4755 /usr/bin/env /usr/bin/as-root\nUSER app\n",
    ),
    # The solution must be able to write more than the memory, and unable to hold it.
    "limits": job(
        "head -c 300M /dev/zero > big; head -c 200M /dev/zero | tail -c 200M > /dev/null || touch stopped",
        "test -s big -a -e stopped",
        toml="[environment]\nmemory_mb = 128\nstorage_mb = 250\n",
    ),
    "compose-as-data": job(
        "cp docker-compose.yml copy", "test -s copy", "COPY . .\n", **{"docker-compose.yml": "services:\n"}
    ),
    "compose-main": {
        **job(
            'echo "$A $B $C $D" > seen',
            "[ \"$(cat /srv/seen)\" = 'yes toml $x-toml d' ]",
            toml='environment.env.B = "toml"',
        ),
        "environment/docker-compose.yaml": "services:\n  main:\n    working_dir: /srv\n    tty: true\n"
        "    environment: {A: yes, B: compose, C: $$x-$B, D: '${NOT_SET_ANYWHERE:-d}'}\n",
    },
    "compose-services": {
        **job(
            "bash get front:7001/ask/db:7002 && bash get tally:7001/who > who",
            '[ "$(bash get front:7001/ask/db:7002) $(cut -d" " -f1,3- who)" = "2 1234 \\$5 made" ]'
            " && ! bash get db:7002 && ! bash get front:7003 && getent hosts own.example >&2",
            "COPY get .\n",
            get=GET,
            **{"site/count": PERL_COUNTER, "site/secret": "made", "db/Dockerfile": DB_IMAGE, "db/count": PERL_COUNTER},
        ),
        "environment/docker-compose.yaml": SERVICES,
        "environment/front.env": "WORD='$5'\n",
    },
    # The verifier gets the artifacts whole, without what is excluded or unsafe, and nothing else.
    "separate": {
        **job(
            """
            echo 42 > out/new; rm out/gone; touch out/skip.log other /logs/artifacts/note
            ln -s new out/near; ln -s /tests/key out/far; chmod 4777 out/new
            """,
            '[ "$(echo /app/out/*) $(cat /app/out/near) $(stat -c %a /app/out/new) $(cat /dump)" = "$WANTED" '
            "-a -e /logs/artifacts/note -a ! -e /app/other -a -e /tests/key -a $PWD = /srv ]",
            "RUN mkdir out && touch out/gone out/old\n",
            'artifacts = [{source = "/app/out", exclude = ["*.log"]}, "/dump", "/absent"]\n'
            '[verifier]\nenvironment_mode = "separate"\ncollect = [{command = "ls other > /dump"}]\n'
            'env.WANTED = "/app/out/near /app/out/new /app/out/old 42 755 other"\n',
        ),
        "tests/Dockerfile": "FROM chalk-test:base\nRUN mkdir -p /app/out && touch /app/out/stale\n"
        "WORKDIR /srv\nCOPY . /tests/\n",
        "tests/key": "42\n",
    },
    # With no image of its own it gets a fresh one like the student's, whose programs the student has not touched.
    "separate-steps": {
        **steps(
            '[[steps]]\nname = "a"\nartifacts = ["/app/earned"]\nverifier.environment_mode = "separate"\n'
            '[[steps]]\nname = "b"\n',
            0.5,
        ),
        "steps/a/solution/solve.sh": script("echo 0.5 > earned; printf '#!/bin/sh\\necho 1' > /usr/bin/cat"),
        "steps/b/instruction.md": "Step b.",
        "steps/b/solution/solve.sh": script("true"),
    },
    "too-slow": {
        "task.toml": "[agent]\ntimeout_sec = 4\n",
        "instruction.md": "Make two files.",
        "environment/Dockerfile": BASE,
        "solution/solve.sh": script("touch one; sleep 600; touch two"),
        "tests/test.sh": script("echo 0.$(ls | wc -l) > /logs/verifier/reward.txt"),
    },
    "two-steps": {
        **steps('[[steps]]\nname = "a"\n[[steps]]\nname = "b"\n', 0.5, 0),
        "tests/shared.txt": "1\n",
        "steps/b/workdir/setup.sh": "echo made > by-setup\n",
        "steps/b/solution/solve.sh": script("test -e /tests/shared.txt || cp by-setup copy"),
        "steps/b/tests/test.sh": script(
            "(test -e copy && cat /tests/shared.txt || echo 0) > /logs/verifier/reward.txt"
        ),
    },
    "gated": steps(
        '[[steps]]\nname = "a"\nmin_reward = 1\n[[steps]]\nname = "b"\nmin_reward = 0.6\n[[steps]]\nname = "c"\n',
        1,
        0.5,
        1,
    ),
    "final": steps('multi_step_reward_strategy = "final"\n[[steps]]\nname = "a"\n[[steps]]\nname = "b"\n', 1, 0.25),
}

# For the task's own solution, and for doing nothing.
REWARDS = {
    "hello": (1, 0),
    "admin": (0.75, 0.25),
    "service": (1, 0),
    "plain-user": (1, 0),
    "prebuilt": (1, 0),
    "entrypoint": (1, 0),
    "too-slow": (0.1, 0),
    "two-steps": (0.75, 0.0625),
    "gated": (0.75, 0.125),
    "separate-steps": (0.75, 0.125),
    "final": (0.25, 0.125),
}
REWARDS |= dict.fromkeys(
    ["setgid", "chroot", "setuid", "limits", "compose-as-data", "compose-main", "compose-services", "separate"], (1, 0)
)
if platform.machine() == "x86_64":
    GET_UID = 199
    TASKS["32-bit"] = job(
        "./old && touch done", "test -e done", "COPY old .\nRUN chmod +x old\n", old=program_32(GET_UID)
    )
    REWARDS["32-bit"] = (1, 0)


def write(project, files, under=""):
    for name, content in files.items():
        project.write(under + name, content if isinstance(content, bytes) else content.encode())
    return project


def write_all(project):
    for name, files in TASKS.items():
        write(project, files, f"tasks/{name}/")
    return project
