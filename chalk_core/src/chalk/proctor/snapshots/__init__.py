"""The sandbox's side of snapshots. `chalk.snapshots` is the host's."""
