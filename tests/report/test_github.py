"""The comment and the summary, against a loopback server that behaves as GitHub's API documents."""

import json
import re
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from pytest_evalgate.report.publish import to_github
from tests.report.samples import commands_in, green, red, result_of

TOKEN = "ghs_onlyForThisTest"
BOT = {"login": "github-actions[bot]", "type": "Bot"}
COMMENTS = "/repos/acme/bot/issues/5/comments"
FORBIDDEN = 403, {"message": "Resource not accessible by integration"}, {}
NOT_FOUND = 404, {"message": "Not Found"}, {}


class GitHub(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.comments, self.requests = [], []
        self.user = BOT
        self.faults = {}  # by method: the reply to give instead

    def add(self, body, user):
        self.comments.append({"id": len(self.comments) + 1, "body": body, "user": user})

    def reply(self, method, path, query, body):
        if method in self.faults:
            return self.faults[method]
        if path == "/user":
            return FORBIDDEN if self.user is BOT else (200, self.user, {})
        if (method, path) == ("GET", COMMENTS):
            size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
            link = {"Link": f'<{self.url}{path}?per_page={size}&page={page + 1}>; rel="next"'}
            more = page * size < len(self.comments)
            return 200, self.comments[(page - 1) * size : page * size], link if more else {}
        if len(body["body"]) > 65_536:
            return 422, {"message": "Validation Failed"}, {}
        if (method, path) == ("POST", COMMENTS):
            self.add(body["body"], self.user)
            return 201, self.comments[-1], {}
        if method == "PATCH" and (
            id := re.fullmatch(r"/repos/acme/bot/issues/comments/(\d+)", path)
        ):
            self.comments[int(id[1]) - 1].update(body)
            return 200, self.comments[int(id[1]) - 1], {}
        return NOT_FOUND


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        self.server.requests.append((self.command, url.path))
        status, reply, headers = 401, {"message": "Bad credentials"}, {}
        if self.headers["Authorization"] == f"Bearer {TOKEN}" and self.headers["User-Agent"]:
            query = dict(parse_qsl(url.query))
            status, reply, headers = self.server.reply(self.command, url.path, query, body)
        if status:  # or else the connection is dropped
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

    do_GET = do_POST = do_PATCH = serve

    def log_message(self, *_):
        pass


@pytest.fixture
def github(monkeypatch, tmp_path):
    (tmp_path / "event.json").write_text('{"pull_request": {"number": 5}}')
    with GitHub() as server:
        server.summary = tmp_path / "summary.md"
        for name, value in {
            "ACTIONS": "true",
            "API_URL": server.url,
            "EVENT_PATH": tmp_path / "event.json",
            "JOB": "gates",
            "REPOSITORY": "acme/bot",
            "STEP_SUMMARY": server.summary,
            "TOKEN": TOKEN,
            "WORKFLOW": "CI",
        }.items():
            monkeypatch.setenv(f"GITHUB_{name}", str(value))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        yield server
        server.shutdown()


def publish(*gates):
    """The notices that it gave."""
    found = commands_in("\n".join(to_github(result_of(*gates), comment=True)))
    return [c.message for c in found if c.properties["title"].startswith("evalgate: no ")]


def verdicts(github):
    return [re.search("PASS|REGRESSED|$", comment["body"])[0] for comment in github.comments]


@pytest.mark.parametrize("user", [BOT, {"login": "release-account", "type": "User"}])
def test_one_comment_is_updated_in_place_also_on_a_later_page(github, user):
    github.user = user
    for _ in range(230):
        github.add("looks fine", {"login": "someone", "type": "User"})
    assert publish(red()) == []
    assert verdicts(github)[230:] == ["REGRESSED"]
    assert publish(green()) == []
    assert verdicts(github)[230:] == ["PASS"]


@pytest.mark.parametrize("name", ["GITHUB_JOB", "GITHUB_WORKFLOW", "EVALGATE_COMMENT_KEY"])
def test_each_job_workflow_and_matrix_leg_keeps_its_own_comment(github, monkeypatch, name):
    monkeypatch.setenv("EVALGATE_COMMENT_KEY", "linux")
    for value, gate in [("a", green()), ("b", green()), ("a", red())]:
        monkeypatch.setenv(name, value)
        publish(gate)
    assert verdicts(github) == ["REGRESSED", "PASS"]


@pytest.mark.parametrize("author", [{"login": "someone", "type": "User"}, None])
def test_a_copy_of_the_comment_by_someone_else_is_left_alone(github, author):
    publish(red())
    github.comments[0]["user"] = author
    publish(green())
    assert verdicts(github) == ["REGRESSED", "PASS"]


def test_a_comment_that_was_deleted_meanwhile_is_written_anew(github):
    publish(red())
    github.faults["PATCH"] = NOT_FOUND
    assert publish(green()) == []
    assert verdicts(github) == ["REGRESSED", "PASS"]


def test_a_huge_report_is_cut_for_the_comment_and_the_summary(github):
    gate = red()
    wordy = replace(gate, worst=[replace(case, text_after="答" * 900) for case in gate.worst])
    assert publish(*[wordy] * 900) == []
    assert "Cut to fit" in github.comments[0]["body"]
    assert "Cut to fit" in github.summary.read_text("utf-8")
    assert 2**19 < github.summary.stat().st_size <= 2**20


@pytest.mark.parametrize(
    ("method", "fault", "said"),
    [
        ("POST", FORBIDDEN, "integration). Give the job `pull-requests: write`"),
        ("GET", NOT_FOUND, "404 (Not Found). Give the job"),
        ("POST", (422, {"message": "Validation Failed"}, {}), "422 (Validation Failed). The"),
        ("GET", (403, {"message": "API rate limit exceeded"}, {}), "exceeded). The verdict"),
        ("POST", (403, {"message": "issue is locked"}, {}), "locked). The verdict"),
        ("GET", (502, b"<html>", {}), "502 (Bad Gateway)"),
        ("GET", (200, b"<html>", {}), "no usable reply"),
        ("GET", (200, {}, {}), "not a list of comments"),
        ("GET", (None, None, None), "no usable reply"),
        ("GET", (401, {"message": f"{TOKEN}\n::error::x"}, {}), "[hidden]\\n::error::x"),
    ],
)
def test_a_refusal_is_one_notice_and_the_summary_is_still_written(github, method, fault, said):
    github.faults[method] = fault
    (notice,) = publish(red())
    assert said in notice
    assert notice.endswith("The verdict is unchanged.")
    assert github.comments == []
    assert "REGRESSED" in github.summary.read_text("utf-8")


def test_the_token_does_not_follow_a_redirect(github):
    github.faults["GET"] = 307, {"message": "Moved"}, {"Location": f"{github.url}/elsewhere"}
    assert "307" in publish(red())[0]
    assert github.requests == [("GET", COMMENTS)]


@pytest.mark.parametrize(("token", "said"), [("", "${{ github.token }}"), ("a\nb", "Set it again")])
def test_a_missing_or_broken_token_names_the_fix(github, monkeypatch, token, said):
    monkeypatch.setenv("GITHUB_TOKEN", token)
    assert said in publish(red())[0]
    assert github.requests == []


@pytest.mark.parametrize(
    ("event", "comments"),
    [
        ('{"issue": {"number": 5, "pull_request": {}}}', 1),
        ('{"issue": {"number": 5}}', 0),
        ('{"ref": "refs/heads/main"}', 0),
        ("{", 0),
    ],
)
def test_only_a_pull_request_gets_a_comment(github, tmp_path, event, comments):
    (tmp_path / "event.json").write_text(event)
    assert (len(publish(red())), len(github.comments)) == (1 - comments, comments)


def test_nothing_is_sent_unasked_or_outside_github(github, monkeypatch):
    assert to_github(result_of(red()), comment=False)
    monkeypatch.delenv("GITHUB_ACTIONS")
    assert to_github(result_of(red()), comment=True) == []
    assert github.requests == []


@pytest.mark.parametrize(("room", "notices"), [(2000, 0), (200, 0), (0, 1)])
def test_the_summary_leaves_room_for_what_the_step_wrote_before(github, room, notices):
    earlier = b"x" * (2**20 - room)
    github.summary.write_bytes(earlier)
    assert len(publish(red())) == notices
    written = github.summary.read_bytes()
    assert len(written) <= 2**20
    assert (b"REGRESSED" in written.removeprefix(earlier)) == (not notices)


def test_a_summary_that_cannot_be_written_is_a_notice(github):
    github.summary.mkdir()
    assert "can't be written" in publish(red())[0]
    assert verdicts(github) == ["REGRESSED"]
