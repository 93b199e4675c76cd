"""The embedded backend. `warm/` runs in processes of its own; the rest runs in the command's."""
