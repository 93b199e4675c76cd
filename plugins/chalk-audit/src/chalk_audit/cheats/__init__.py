"""The cheats. Each takes a `Survey` of one step, and yields the tricks that are worth trying on it."""
