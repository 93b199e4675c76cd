"""The config of `bash`. It needs pydantic, so it is imported only for a task that writes one."""

from pydantic import BaseModel, ConfigDict, Field

from chalk.tools.bash import DEFAULTS


class BashConfig(BaseModel):
    model_config = ConfigDict(extra="forbid")

    default_timeout_s: float = Field(default=DEFAULTS.default_timeout_s, gt=0, allow_inf_nan=False)
    """The time limit of a call that gives none."""
    max_output_length: int = Field(default=DEFAULTS.max_output_length, gt=0)
    """The bytes of output that a call returns, half from each end."""
