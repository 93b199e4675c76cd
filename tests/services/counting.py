"""Tasks whose services count."""

import textwrap
from pathlib import Path

from support import backends

from chalk.sdk import layout

COUNTER = Path(__file__).with_name("counter.py").read_text()
GET = r"""#!/bin/bash
place=${1%%/*}
{ exec 3<>"/dev/tcp/${place/://}"; } 2>/dev/null || exit 7
printf 'GET %s/ HTTP/1.0\r\n\r\n' "${1#$place}" >&3
sed '1,/^\r$/d' <&3 2>/dev/null
"""
"""`bash get HOST:PORT/PATH`, for images with no curl. Its status is 7 if nothing listens."""
IMAGE = backends.BASE_IMAGE
SERVE = f"{layout.PYTHON} counter.py"
BESIDE = 'Service(command="python3 counter.py 7001", port=7001, files="counter")'
APART = f'Service(image="{IMAGE}", command="{SERVE} 7001", port=7001, files="counter")'
KINDS = [BESIDE, APART]
KIND_IDS = ["beside", "apart"]

TASK = """
from chalk import Service
services = {services}
solution = "bash get tally:7001/add"

@property
def steps(self):
    return [Step("Count to one.", self.judge, solution=self.solution)]

def get(self, action):
    import urllib.request
    return urllib.request.urlopen(f"http://tally:7001/{{action}}").read().decode()

def judge(self, attempt):
    return self.get("count") == "1"
"""


def counting(project, service=BESIDE, more="", services=None):
    project.write("counter/counter.py", COUNTER)
    project.write("counter/get", GET)
    project.write("student_data/get", GET)
    project.write("counter/secret", "hush")
    return project.task(TASK.format(services=services or f'{{"tally": {service}}}') + textwrap.dedent(more))
