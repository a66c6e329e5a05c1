"""Audits results, and forges them as carefully as a forger would."""

import contextlib
import copy
import hashlib
import io
import json
from dataclasses import dataclass

from pytest_evalgate import audit
from pytest_evalgate.cli import main
from pytest_evalgate.diagnose.analyses import diagnose
from pytest_evalgate.files.results import result_text
from pytest_evalgate.gate.verdict import decide
from pytest_evalgate.records.result import make_result


@dataclass
class Audited:
    status: int
    output: str


def audit_file(path, *flags):
    said = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline="\n")
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        status = main(["audit", str(path), *flags])
    said.seek(0)
    return Audited(status, said.read())


def audit_in(folder, result, *flags):
    path = folder / "audited.json"
    path.write_text(json.dumps(result), encoding="utf-8")
    with contextlib.chdir(folder):
        return audit_file(path, *flags)


def false_claims(result):
    """With no file, and no baseline at hand."""
    _, lines = audit.findings(result, [], same_commit=False)
    return [line.strip().removeprefix("FALSE  ") for line in lines if "FALSE  " in line]


def rehash(gate):
    """By the recipe in docs/rules.md."""
    records = {"runs": gate["runs"], "settings": gate["settings"]}
    text = json.dumps(records, sort_keys=True, separators=(",", ":"))
    gate["records_hash"] = hashlib.sha256(text.encode()).hexdigest()


def forged(result, edit, rehashed=True):
    """A copy whose one gate `edit` has changed. The run's verdict follows the gate's."""
    result = copy.deepcopy(result)
    (gate,) = result["gates"]
    edit(gate)
    result["verdict"] = gate["verdict"]
    if rehashed:
        rehash(gate)
    return result


def claim_a_pass(gate):
    """The verdict, and all that is said about it."""
    gate.update(verdict="pass", headline="no drop detected", reasons=[], warnings=[], findings=[])


def claim_a_pass_throughout(gate):
    claim_a_pass(gate)
    gate.update(broken=[], worst=[], errors=0, partial=None)
    for metric in gate["metrics"]:
        metric.update(status="no_change", liveness="proven")
    for control in gate["controls"]:
        for part in (control, *control["targets"]):
            part["outcome"] = "detected"


def result_of(scene, direction="higher"):
    runs, settings = scene.build(direction)
    gate = diagnose(decide("gate", runs, settings, recording=scene.recording), settings)
    return json.loads(result_text(make_result([gate])))
