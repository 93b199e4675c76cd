"""The engine: runs, their sandboxes and desks, and the contracts that plugins fulfil. It runs on the host."""
