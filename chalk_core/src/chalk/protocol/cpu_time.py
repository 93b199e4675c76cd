"""What the kernel records about a cgroup's use of the CPUs."""

from chalk.protocol.memory import count_in


def read_cpu_seconds(cgroup: str) -> float:
    """How much the processes of the cgroup in this folder have used, on v1 or v2."""
    try:
        with open(f"{cgroup}/cpuacct.usage", "rb") as nanoseconds:
            return int(nanoseconds.read()) / 1e9
    except FileNotFoundError:
        with open(f"{cgroup}/cpu.stat", "rb") as counters:
            return count_in(counters.read(), "usage_usec") / 1e6
