"""The first line in each direction on a pod's stream. The channel follows."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Order:
    identity: str
    uid: int
    gid: int
    parts: list[str]
    """The folders that the node must have filled."""
    ram_disks: list[tuple[str, int, int]]
    """Each is a folder, its size and its mode. Parents come first."""
    own_folders: list[str]
    """Further folders to make for the proctor's user."""
    accounts: dict[str, str]
    """The line that each of these files must start with."""
    hosts: str
    processes: int
    variables: dict[str, str]
    """These describe the image. There are none if Chalk could not read it."""
    not_the_images: list[str]
    """The names of the variables that the pod's description sets."""
    key: str


@dataclass(frozen=True)
class Report:
    lacks_runtime: bool = False
    refusal: str = ""
    limits_processes: bool = False
    is_gvisor: bool = False
