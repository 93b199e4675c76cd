"""The forges that Chalk knows."""

from enum import StrEnum


class Forge(StrEnum):
    GITHUB = "github"
    GITLAB = "gitlab"

    @property
    def program(self) -> str:
        return "glab" if self == Forge.GITLAB else "gh"
