"""Amazon Bedrock, with an API key or with whatever credentials botocore finds."""

import base64
import functools
import json
import os
from collections.abc import AsyncIterator, Mapping
from urllib.parse import quote

from chalk.sdk import UsageError
from chalk_gateway.models.clouds.base import Cloud, Signer, signing_in, variables
from chalk_gateway.models.failures import ModelCallError
from chalk_gateway.models.requests import MESSAGES
from chalk_gateway.models.upstreams import Post, checked_url, first_key

_KEY = "AWS_BEARER_TOKEN_BEDROCK"
_URL = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
_ADVICE = f"Set AWS_PROFILE, AWS_ACCESS_KEY_ID or {_KEY}."


class Bedrock(Cloud):
    def post(self, path: str, query: str, headers: Mapping[str, str], body: Mapping[str, object]) -> Post:
        if self.dialect == "openai":
            return Post.of(f"{self.url}/openai{path}", headers, body)
        if path != MESSAGES:
            raise ModelCallError.saying(404, "Chalk's gateway does not count tokens on Bedrock.")
        fields = {**body, "anthropic_version": "bedrock-2023-05-31"}
        model = quote(str(fields.pop("model")), safe="")
        action = "invoke-with-response-stream" if fields.pop("stream", False) else "invoke"
        if "anthropic-beta" in headers:
            fields["anthropic_beta"] = [beta.strip() for beta in headers["anthropic-beta"].split(",")]
        return Post.of(f"{self.url}/model/{model}/{action}", {}, fields)

    def decode(self, content_type: str, chunks: AsyncIterator[bytes]) -> tuple[str, AsyncIterator[bytes]]:
        if "vnd.amazon.eventstream" in content_type:
            return "text/event-stream", _as_server_sent_events(chunks)
        return content_type, chunks


def find(dialect: str, model: str) -> Cloud:
    region = _region(variables("AWS_"))
    url = checked_url(os.environ.get(_URL) or f"https://bedrock-runtime.{region}.amazonaws.com", _URL)
    variable, key = first_key([_KEY])
    signer = None if key else _sign_in(region, variables("AWS_"))
    return Bedrock(dialect, url, _URL, variable or "the AWS credentials", key, "aws", model, signer)


@functools.lru_cache(4)
def _region(_variables: object) -> str:
    with signing_in("bedrock", _ADVICE):
        from botocore.session import Session

        region = os.environ.get("AWS_REGION") or Session().get_config_variable("region")
    if not region:
        raise UsageError("A bedrock/ model needs a region. Set AWS_REGION, or give your AWS profile one.")
    return str(region).strip()


@functools.lru_cache(4)
def _sign_in(region: str, _variables: object) -> Signer:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.exceptions import NoCredentialsError
    from botocore.session import Session

    with signing_in("bedrock", _ADVICE):
        credentials = Session().get_credentials()
        if credentials is None:
            raise NoCredentialsError
        credentials.get_frozen_credentials()

    def sign(post: Post) -> dict[str, str]:
        request = AWSRequest("POST", post.url, data=post.data)
        SigV4Auth(credentials.get_frozen_credentials(), "bedrock", region).add_auth(request)
        return dict(request.headers)

    return sign


async def _as_server_sent_events(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    from botocore.eventstream import EventStreamBuffer, ParserError

    frames = EventStreamBuffer()
    async for chunk in chunks:
        frames.add_data(chunk)
        try:
            events = [_event_in(frame.headers, frame.payload) for frame in frames]
            text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        except (ParserError, ValueError, KeyError):
            raise ModelCallError(None, "Its stream was garbled") from None
        yield text.encode()


def _event_in(headers: Mapping[str, str], payload: bytes) -> Mapping[str, object]:
    if headers.get(":message-type") == "event":
        event: Mapping[str, object] = json.loads(base64.b64decode(json.loads(payload)["bytes"]))
        return event
    kind = headers.get(":exception-type") or headers.get(":error-code")
    message = headers.get(":error-message") or json.loads(payload).get("message")
    return {"type": "error", "error": {"type": kind, "message": message}}
