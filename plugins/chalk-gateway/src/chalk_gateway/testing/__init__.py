"""A scripted model on loopback, for testing agents with no key and no spend."""

from chalk_gateway.testing.model import ScriptedModel, Seen
from chalk_gateway.testing.replies import Call, Error, Raw, Reply, Say, Stall

__all__ = ["Call", "Error", "Raw", "Reply", "Say", "ScriptedModel", "Seen", "Stall"]
