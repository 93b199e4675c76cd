"""The ids of a prompt from llama.cpp, whose chat completions hold only those of the answer.

Its `/apply-template` and `/tokenize` are the two functions through which it has just put the same request.
"""

from chalk_gateway.models.client import UpstreamClient
from chalk_gateway.models.meter import Meter


async def add_prompt_ids(client: UpstreamClient, meter: Meter) -> None:
    """They are kept only if they are as many as the server says that it read, which a prompt with an image is not."""
    request = meter.request
    if not request.wants_tokens or not meter.has_ids_in_logprobs or "prompt_token_ids" in meter.training:
        return
    rendered = await client.ask_beside("/apply-template", request.body)
    if not isinstance(rendered, dict) or "prompt" not in rendered:
        return
    question = {"model": request.model, "content": rendered["prompt"], "add_special": True, "parse_special": True}
    match await client.ask_beside("/tokenize", question):
        case {"tokens": list(ids)} if len(ids) == meter.passes()[0].input_tokens:
            meter.training["prompt_token_ids"] = ids
