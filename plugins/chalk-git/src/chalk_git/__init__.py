"""Git transports: `isolated` for tasks, and `shared` for tickets."""
