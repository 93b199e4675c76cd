"""Looking at loaded modules without running anything."""

from __future__ import annotations

import types


def namespace_of(module: object) -> dict[str, object]:
    """`sys.modules` also holds stand-ins and lazy modules, which would act on being asked."""
    return vars(module) if type(module) is types.ModuleType else {}
