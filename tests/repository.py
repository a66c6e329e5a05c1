"""The `project` fixture in a real git repository, with a way to follow a printed command."""

import os
import re
import shlex
import subprocess

import pytest

from pytest_evalgate import metrics
from tests.project import knows, questions

HARD = range(3)  # the cases that main gets wrong


def commands(text):
    """Those that stand on a line of their own, ready to paste."""
    return re.findall(r"^(?:Next)? *((?:pytest --|git |evalgate ).*)$", text, re.M)


class Repository:
    def __init__(self, project):
        self.project = project
        self.top = project.root

    def git(self, *arguments):
        done = subprocess.run(["git", *arguments], cwd=self.top, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", "Change")

    def start(self):
        """Commit what there is as main, and open a branch."""
        self.git("init", "-b", "main")
        self.commit()
        self.git("switch", "-c", "change")

    def merge(self):
        """Merge the branch, and open the next."""
        self.commit()
        self.git("branch", "-f", "main")

    def check(self, *args, **how):
        return self.project.run("--evalgate", "--evalgate-base=main", *args, **how)

    def accept(self, why):
        ran = self.project.run("--evalgate-update", f"--evalgate-accept={why}")
        assert ran.status == 0, ran.output
        return ran

    def follow(self, ran, word, why="on purpose", **how):
        """Run the one printed command that has this word in it."""
        (command,) = {line for line in commands(ran.report) if word in line}
        program, *arguments = shlex.split(command.replace('"why"', shlex.quote(why)))
        return self.git(*arguments) if program == "git" else self.project.run(*arguments, **how)


@pytest.fixture
def empty_repo(project, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return Repository(project)


@pytest.fixture
def repo(empty_repo, project):
    """On a branch of a main that has one gate, of 40 cases."""
    project.record_once(
        __name__, knows(wrong=HARD), cases=questions(40), metrics=[metrics.exact_match()]
    )
    empty_repo.start()
    return empty_repo
