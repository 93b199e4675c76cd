"""The default plugins: the project loader, batches, the executor, the agents with no model, and `open_run`."""
