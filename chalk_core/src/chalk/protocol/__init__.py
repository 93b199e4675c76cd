"""What the host and the sandbox say to each other. It needs the standard library alone."""
