"""GitHub Actions: the job summary, and one pull-request comment that is kept up to date."""

import json
import os
import re
from collections.abc import Callable, Iterator
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import HTTPRedirectHandler, Request, build_opener

from pytest_evalgate.records.codec import digest
from pytest_evalgate.text.sanitize import HIDDEN
from pytest_evalgate.text.words import clip

SUMMARY_BYTES = 2**20
COMMENT_CHARACTERS = 65_536
TIMEOUT_SECONDS = 15.0
MOST_PAGES = 100

# Takes the most bytes that there is room for, and gives Markdown.
Render = Callable[[int], str]

_NO_PERMISSION = (
    "Give the job `pull-requests: write` under `permissions`. "
    "A pull request from a fork or from Dependabot can't have it."
)


class GitHubError(Exception):
    """Something could not be published. It never changes a verdict."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def append_summary(render: Render) -> None:
    """GitHub drops a summary that is too large whole, so what the step wrote before counts."""
    if not (name := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    try:
        with Path(name).open("ab") as file:
            gap = b"\n\n" if file.tell() else b""
            text = render(SUMMARY_BYTES - file.tell() - len(gap))
            if not text:
                raise GitHubError("This step's summary is full. Run the gates in another step.")
            file.write(gap + text.encode())
    except OSError as error:
        raise GitHubError(f"{name} can't be written ({error.strerror}).") from None


def put_comment(render: Render) -> None:
    """Updates this job's comment on the pull request, or creates it."""
    number = _pull_request_number()
    api = _Api()
    issues = f"/repos/{_required('GITHUB_REPOSITORY')}/issues"
    marker = _marker()
    head = f"{marker}\n\n"
    body = {"body": head + render(COMMENT_CHARACTERS - len(head))}
    if (own := _own_comment(api, f"{issues}/{number}/comments", marker)) is not None:
        try:
            api.call("PATCH", f"{issues}/comments/{own}", body)
            return
        except GitHubError as error:
            if error.status != 404:  # which means that it was deleted a moment ago
                raise
    api.call("POST", f"{issues}/{number}/comments", body)


def _marker() -> str:
    """The legs of a matrix share a job's name, so only a key of their own tells them apart."""
    names = ("GITHUB_WORKFLOW", "GITHUB_JOB", "EVALGATE_COMMENT_KEY")
    return f"<!-- evalgate {digest([os.environ.get(name, '') for name in names])} -->"


def _required(name: str) -> str:
    if value := os.environ.get(name, "").strip():
        return value
    fix = " Add `GITHUB_TOKEN: ${{ github.token }}` to the step's `env`." * (name == "GITHUB_TOKEN")
    raise GitHubError(f"{name} is not set.{fix}")


def _pull_request_number() -> int:
    try:
        event = json.loads(Path(_required("GITHUB_EVENT_PATH")).read_bytes())
    except (OSError, ValueError) as error:
        raise GitHubError(f"The event file can't be read ({error}).") from None
    match event:
        case {"pull_request": {"number": int(number)}}:
            return number
        case {"issue": {"number": int(number), "pull_request": _}}:
            return number
    raise GitHubError("This run is not for a pull request.")


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """The token would go along, to any host."""


class _Api:
    def __init__(self) -> None:
        self._root = _required("GITHUB_API_URL").rstrip("/")
        self._token = _required("GITHUB_TOKEN")
        # The HTTP client would refuse such a header, and quote it in its error.
        if not (self._token.isascii() and self._token.isprintable()):
            raise GitHubError("GITHUB_TOKEN holds characters that no token has. Set it again.")

    def call(self, method: str, path: str, body: object = None) -> tuple[Any, bool]:
        """The reply, and whether it has a next page."""
        headers = {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "application/json",
            "User-Agent": "pytest-evalgate",
        }
        data = None if body is None else json.dumps(body).encode()
        try:
            request = Request(self._root + path, data, headers, method=method)
            with build_opener(_NoRedirects).open(request, timeout=TIMEOUT_SECONDS) as reply:
                return json.load(reply), 'rel="next"' in reply.headers.get("Link", "")
        except HTTPError as error:
            with error:
                raise GitHubError(self._refusal(error), error.code) from None
        except (OSError, HTTPException, ValueError) as error:
            raise GitHubError(f"GitHub gave no usable reply ({self._quoted(error)}).") from None

    def _refusal(self, error: HTTPError) -> str:
        try:
            message = self._quoted(json.load(error)["message"])
        except (OSError, HTTPException, ValueError, LookupError, TypeError):
            message = self._quoted(error.reason)
        forbidden = error.code in (403, 404) and not re.search("rate limit|locked", message, re.I)
        return f"GitHub answered {error.code} ({message}). {_NO_PERMISSION * forbidden}".rstrip()

    def _quoted(self, said: object) -> str:
        return clip(str(said).replace(self._token, HIDDEN), 200)


def _own_comment(api: _Api, path: str, marker: str) -> int | None:
    """Anyone can copy the marker, so the author must be the token's owner too."""
    marked = list(_marked_comments(api, path, marker))
    login = _login(api) if marked else None
    for number, author in marked:
        if author.get("login") == login if login else author.get("type") == "Bot":
            return number
    return None


def _marked_comments(api: _Api, path: str, marker: str) -> Iterator[tuple[int, dict[str, Any]]]:
    # Pages are asked for by number: an address from a reply could lead the token elsewhere.
    for page in range(1, MOST_PAGES + 1):
        comments, more = api.call("GET", f"{path}?per_page=100&page={page}")
        if not isinstance(comments, list):
            raise GitHubError("GitHub gave no usable reply (it is not a list of comments).")
        for comment in comments:
            match comment:
                case {"id": int(number), "body": str(body), "user": dict(author)}:
                    if body.startswith(marker):
                        yield number, author
        if not more:
            return
    raise GitHubError(f"The pull request has more than {MOST_PAGES} pages of comments.")


def _login(api: _Api) -> str | None:
    """None for a workflow's or an app's token, which may not ask, and writes as a bot."""
    try:
        user, _ = api.call("GET", "/user")
    except GitHubError as error:
        if error.status != 403:
            raise
        return None
    return user.get("login") if isinstance(user, dict) else None
