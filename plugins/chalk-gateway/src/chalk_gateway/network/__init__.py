"""The hosts that a sandbox may reach, through a proxy on the channel."""
