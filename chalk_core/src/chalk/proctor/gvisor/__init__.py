"""What the proctor does differently under gVisor, whose kernel lacks several things that Linux's guards rest on.

gVisor lets any process read every other's command line and variables, and open the files that it has open. It also
lets a first process be killed like any other. So the student gets a PID namespace with a `/proc` of its own, where
neither the proctor nor root's processes show. `namespace.py` makes it, `launcher.py` starts programs in it, and
`routing.py` sends the student's programs there.
"""

import os

IS_GVISOR = os.path.exists("/proc/sentry-meminfo")
