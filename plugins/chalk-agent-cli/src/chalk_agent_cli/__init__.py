"""What the adapters for coding CLIs share. An adapter subclasses `CliAgent`: see docs/writing-an-agent.md."""

from chalk_agent_cli.agent import CliAgent, Launch
from chalk_agent_cli.program import Program
from chalk_agent_cli.turn import Turn

__all__ = ["CliAgent", "Launch", "Program", "Turn"]
