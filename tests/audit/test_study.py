"""Claims about a protocol and its confirmation split."""

import hashlib

import pytest

from tests.audit.forging import audit_in, forged
from tests.protocol.protocol_study import ORDINARY, PROTOCOL, Study


@pytest.fixture
def study(project, monkeypatch):
    monkeypatch.chdir(project.root)
    made = Study(project)
    assert made.lock() == 0
    return made


def said(folder, result, **claims):
    """Why it is rejected, with these claims about the study."""
    audited = audit_in(folder, forged(result, lambda gate: gate["study"].update(claims)))
    assert audited.status == (1 if claims else 0), audited.output
    return audited.output


def test_an_exploration_that_poses_as_the_confirmation(study, tmp_path):
    root = study.project.root
    said(root, study.project.record().result)
    result = study.project.check().result
    assert "Uses of the confirmation split so far: 0" in said(root, result)
    posing = {"split": "confirmation", "use": 1, "confirmation_ids": ORDINARY}
    assert "cases of the other split ran" in said(tmp_path, result, **posing)


def test_forgeries_of_a_confirmation(study, tmp_path):
    study.wrong["old"] = 3
    root, result = study.project.root, study.confirm().result
    found = result["gates"][0]["study"]
    assert "It matches study.yaml.lock" in said(root, result)
    assert "UNCONFIRMED" in said(tmp_path, result)
    assert 'claimed "supported", recomputed "undecided"' in said(
        tmp_path, result, outcome="supported"
    )
    assert "comparisons" in said(tmp_path, result, comparisons=found["comparisons"][1:])
    assert "study.split" in said(tmp_path, result, split="exploration", use=None)
    assert "confirmation_ids" in said(
        tmp_path, result, confirmation_ids=found["confirmation_ids"] + ["q99"]
    )
    text = PROTOCOL.replace("0.1", "0.01")
    assert "study.sha256" in said(tmp_path, result, text=text)
    hashed = hashlib.sha256(text.encode()).hexdigest()
    assert "study.sha256" in said(root, result, text=text, sha256=hashed)
    terms = found["terms"] | {"smallest_change": 0.01}
    assert "smallest_change: claimed 0.01, recomputed 0.1" in said(root, result, terms=terms)


def test_a_second_use_that_claims_to_be_the_first(study):
    root, first, second = study.project.root, study.confirm().result, study.confirm().result
    assert "so far: 2" in said(root, first)
    assert "so far: 2" in said(root, second)
    assert "study.use: claimed 1, recomputed 2" in said(root, second, use=1)
    assert "study.lock_sha256" in said(root, second, use=1, lock_lines=2)
    quiet = audit_in(
        root, forged(second, lambda gate: gate.update(headline="hypothesis supported"))
    )
    assert (quiet.status, "must say REUSED (use 2)" in quiet.output) == (1, True)


def test_a_confirmation_that_went_wrong_is_truthful(study):
    def outage(case, arm):
        if arm.config["prompt"] == down:
            raise ValueError("down")

    study.before_answering = outage
    for down in ("new", "older"):  # noqa: B007 (the task reads it)
        ran = study.confirm()
        assert (ran.verdict, ran.gate["study"]["outcome"]) == ("invalid", None)
        said(study.project.root, ran.result)
        assert "study.outcome" in said(study.project.root, ran.result, outcome="supported")
