"""The main job, on the engine: planning a task's sandbox, taking its steps, and trying again."""
