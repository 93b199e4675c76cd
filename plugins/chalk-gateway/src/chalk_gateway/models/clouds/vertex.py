"""Google's Vertex AI, with the application default credentials that google-auth finds."""

import functools
import os
import threading
from collections.abc import Mapping
from urllib.parse import quote

from chalk.sdk import UsageError
from chalk_gateway.models.clouds.base import Cloud, Signer, signing_in, variables
from chalk_gateway.models.requests import COUNT_TOKENS
from chalk_gateway.models.upstreams import Post, checked_url, first_key

_URL = "VERTEX_BASE_URL"
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}


class Vertex(Cloud):
    def post(self, path: str, query: str, headers: Mapping[str, str], body: Mapping[str, object]) -> Post:
        if self.dialect == "openai":
            return Post.of(f"{self.url}/endpoints/openapi{path.removeprefix('/v1')}", headers, body)
        fields = {**body, "anthropic_version": "vertex-2023-10-16"}
        model = "count-tokens" if path == COUNT_TOKENS else quote(str(fields.pop("model")), safe="@")
        action = "streamRawPredict" if fields.get("stream") else "rawPredict"
        return Post.of(f"{self.url}/publishers/anthropic/models/{model}:{action}", headers, fields)


def find(dialect: str, model: str) -> Cloud:
    signer, own_project = _sign_in(variables("GOOGLE_", "CLOUDSDK_"))
    project = first_key(["ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"])[1] or own_project
    if not project:
        raise UsageError("A vertex/ model needs a project. Set GOOGLE_CLOUD_PROJECT.")
    location = first_key(["CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"])[1] or "global"
    host = _HOSTS.get(location, f"{location}-aiplatform.googleapis.com")
    root = checked_url(os.environ.get(_URL) or f"https://{host}/v1", _URL)
    url = f"{root}/projects/{quote(project)}/locations/{quote(location)}"
    return Vertex(dialect, url, _URL, "the Google Cloud credentials", "", "google", model, signer)


@functools.lru_cache(4)
def _sign_in(_variables: object) -> tuple[Signer, str | None]:
    """A signer, and the project that the credentials belong to."""
    with signing_in("vertex", "Set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`."):
        import google.auth
        from google.auth.transport.requests import Request

        credentials, project = google.auth.default(scopes=_SCOPES)
        credentials.refresh(Request())
    renewing = threading.Lock()

    def sign(post: Post) -> dict[str, str]:
        headers: dict[str, str] = {}
        with renewing:
            credentials.before_request(Request(), "POST", post.url, headers)
        return headers

    return sign, project
