"""A model loop on the host, over the sandbox's tools."""
