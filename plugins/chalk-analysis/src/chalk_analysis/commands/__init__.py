"""The commands. Each imports only what it needs, as starting is a large part of its time."""
