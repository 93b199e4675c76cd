"""What runs in the sandbox, as root, to observe a task. It imports nothing of the host's side."""
