"""The base of a run on GitHub. A re-run keeps its old merge commit, while the branch moves on."""

import json
import os
import re
import time
from pathlib import Path

from pytest_evalgate.files.git import git

_TRIES = 3  # xdist's workers fetch at once, and all but one lose git's lock


def target_branch() -> str | None:
    """Of the pull request or the merge queue."""
    return (
        os.environ.get("GITHUB_BASE_REF") or _queue("base_ref").removeprefix("refs/heads/") or None
    )


def merged_with(ref: str, root: Path) -> str | None:
    """None for any other ref than the target, and where the commit can't be had."""
    if ref != f"origin/{target_branch()}":
        return None
    commit = _queue("base_sha") or _first_parent(root)
    if not re.fullmatch(r"[0-9a-f]{40,64}", commit):
        return None
    for tried in range(_TRIES + 1):
        if git(root, "cat-file", "-e", f"{commit}^{{commit}}") is not None:
            return commit
        shallow = (git(root, "rev-parse", "--is-shallow-repository") or "").strip() == "true"
        options = ["--no-tags", *["--depth=1"] * shallow]
        if tried < _TRIES and git(root, "fetch", *options, "origin", commit) is None:
            time.sleep(0.5 * tried)
    return None


def _first_parent(root: Path) -> str:
    """Of GitHub's own merge commit. That of a merge on the branch would be the branch itself."""
    head = (git(root, "rev-parse", "HEAD") or "").strip()
    on_a_branch = git(root, "symbolic-ref", "--quiet", "HEAD") is not None
    event = os.environ.get("GITHUB_EVENT_NAME", "pull_request")
    if event != "pull_request" or os.environ.get("GITHUB_SHA", "" if on_a_branch else head) != head:
        return ""
    # From the object, since a shallow clone hides a commit's parents from all else.
    header = (git(root, "cat-file", "commit", "HEAD") or "").partition("\n\n")[0]
    parents = re.findall(r"^parent (\w+)$", header, re.MULTILINE)
    return parents[0] if len(parents) == 2 else ""


def _queue(field: str) -> str:
    if os.environ.get("GITHUB_EVENT_NAME") != "merge_group":
        return ""
    try:
        return str(
            json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())["merge_group"][field]
        )
    except (OSError, ValueError, LookupError, TypeError):
        return ""
