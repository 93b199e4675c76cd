"""What plugins use of declared services. It is apart from `chalk.sdk`, so that a job with none need not import it."""

from chalk.engine.contracts.service import STUDENT, ServiceSpec
from chalk.jobs.services.declaring import read_services
from chalk.jobs.services.planning import ServicePlan
from chalk.jobs.services.running import RunningServices
from chalk.protocol.service_requests import Restart, command_of_health_check

__all__ = [
    "STUDENT",
    "Restart",
    "RunningServices",
    "ServicePlan",
    "ServiceSpec",
    "command_of_health_check",
    "read_services",
]
