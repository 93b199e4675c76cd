"""The students that need no model."""
