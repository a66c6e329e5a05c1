"""A small study: 20 ordinary cases, 20 kept back, and two reference arms."""

import json

from pytest_evalgate import metrics
from pytest_evalgate.cli import main
from tests.project import number, questions

PROTOCOL = """\
hypothesis: The new prompt beats both old ones.
primary_metric: exact_match
smallest_change: 0.1
references: [old, older]
confirmation: {tag: held}
"""
CASES = [case | {"tags": ["held"] * (i >= 20)} for i, case in enumerate(questions(40))]
ORDINARY, HELD = [c["id"] for c in CASES[:20]], [c["id"] for c in CASES[20:]]


class Study:
    """In each split, an arm gets its first `wrong[prompt]` cases wrong."""

    def __init__(self, project):
        self.project = project
        self.wrong = {"new": 2, "old": 12, "older": 14}
        self.asked = []
        self.before_answering = lambda case, arm: None
        self.file = project.write("study.yaml", PROTOCOL)
        self.lock_file = project.root / "study.yaml.lock"
        project.gate(
            self.answer,
            cases=CASES,
            metrics=[metrics.exact_match()],
            protocol="study.yaml",
            config={"prompt": "new"},
            configs={"old": {"prompt": "old"}, "older": {"prompt": "older"}},
        )

    def answer(self, case, arm):
        self.before_answering(case, arm)
        self.asked.append(case.id)
        return "mistake" if number(case) % 20 < self.wrong[arm.config["prompt"]] else case.expected

    def lock(self, text=None):
        if text is not None:
            self.file.write_text(text, encoding="utf-8")
        return main(["protocol", "lock", str(self.file)])

    def confirm(self, *more):
        return self.project.run("--evalgate", "--evalgate-confirm", *more)

    @property
    def entries(self):
        return [json.loads(line) for line in self.lock_file.read_text().splitlines()]

    @property
    def events(self):
        return [entry["event"] for entry in self.entries]
