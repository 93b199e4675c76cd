"""What runs in the pod before the proctor, in the same process. It has only the standard library and the proctor."""

ENTRY = f"{__name__}.start:main"
