"""OpenEnv's paths that describe a server and list its tasks. No row is listed, as a row may hold its answer."""

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import TypeAdapter

from chalk.sdk import TaskInfo
from chalk_serve.errors import RequestError, as_request_error
from chalk_serve.messages import Action, TaskQuery, parse
from chalk_serve.protocol import ENVIRONMENT, SPLIT, Code, Json
from chalk_serve.served_tasks import ServedTasks


def catalog_routes(served: ServedTasks) -> list[web.RouteDef]:
    async def query(request: web.Request) -> web.Response:
        body = await request.read()
        try:
            asked = parse(TaskQuery, body)
            return web.json_response(_answer(request.match_info["question"], asked, await served.describe()))
        except Exception as error:
            failure = as_request_error(error)
            status = 500 if failure.code is Code.EXECUTION_ERROR else 400
            return web.json_response({"detail": str(failure)}, status=status)

    schemas = {
        "action": TypeAdapter(Action).json_schema(),
        "observation": {"type": "object"},
        "state": {"type": "object"},
    }
    return [
        web.get("/metadata", always({"name": ENVIRONMENT, "description": "Tasks that Chalk runs in sandboxes."})),
        web.get("/schema", always(schemas)),
        web.get("/list_environments", always([ENVIRONMENT])),
        web.get(f"/{ENVIRONMENT}/splits", always([{"name": SPLIT, "type": SPLIT}])),
        web.post(f"/{ENVIRONMENT}/{{question:tasks|task_range|task|num_tasks}}", query),
    ]


def always(answer: object) -> Handler:
    async def handle(_: web.Request) -> web.Response:
        return web.json_response(answer)

    return handle


def _answer(question: str, asked: TaskQuery, tasks: list[TaskInfo]) -> Json:
    if asked.split != SPLIT:
        raise RequestError(f"The only split is {SPLIT!r}.")
    if question == "num_tasks":
        return {"num_tasks": len(tasks)}
    if question == "task":
        if not 0 <= asked.index < len(tasks):
            raise RequestError(f"The index must be from 0 to {len(tasks) - 1}.")
        return {"task": _listed(tasks[asked.index])}
    chosen = tasks[asked.start : asked.stop]
    # The tasks name their tools, so that a large dataset does not repeat each schema.
    schemas = {tool["name"]: tool for task in chosen for tool in task.tools}
    return {"tasks": [_listed(task) for task in chosen], "tool_schemas": schemas, "env_name": ENVIRONMENT}


def _listed(task: TaskInfo) -> Json:
    return {"task_id": task.id, "system_prompt": task.system_prompt, "tools": [tool["name"] for tool in task.tools]}
