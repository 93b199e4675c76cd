"""What the host and the sandbox both use. Standard library only."""
