"""Reports from summaries, whose per-case records wait in a temporary file."""

import errno
import json
from contextlib import closing

import pytest

from pytest_evalgate import metrics
from pytest_evalgate.files import results
from pytest_evalgate.records.codec import decode, encode
from pytest_evalgate.records.result import GateResult
from pytest_evalgate.report.publish import write_files
from tests.project import ECHO, GATE_FILE, knows, questions
from tests.report.samples import green, invalid, red, result_of

COUNTING = """
import gc
from pytest_evalgate.records.runs import CaseRun

@pytest.mark.parametrize("n", range(6))
@gate
def test_bot(evalgate, n):
    gc.collect()
    print(f"held={sum(type(o) is CaseRun for o in gc.get_objects())}")
    evalgate.run(answer)
"""


@pytest.mark.parametrize("name", ["json", "html", "csv"])
@pytest.mark.parametrize("spooled_past", [1, 2**20], ids=["on disk", "in memory"])
def test_summaries_give_the_same_file_as_whole_gates(tmp_path, monkeypatch, name, spooled_past):
    monkeypatch.setattr(results, "_SPOOLED_PAST_BYTES", spooled_past)
    gates = [green(), red(), invalid(), red("twin"), red("large", n=50)]
    gates = [decode(GateResult, json.loads(json.dumps(encode(gate)))) for gate in gates]
    with closing(results.SpooledRecords()) as spool:

        def summary(gate):
            short, records = results.split_off_records(gate)
            assert not short.runs.candidate.cases
            spool.keep(short, records)
            return short

        summaries = [summary(gate) if gate.runs else gate for gate in gates]
        write_files(result_of(*summaries), {name: tmp_path / "streamed"}, spool)
    write_files(result_of(*gates), {name: tmp_path / "whole"})
    assert (tmp_path / "streamed").read_bytes() == (tmp_path / "whole").read_bytes()


def test_no_gates_cases_stay_in_memory(project):
    project.write(GATE_FILE, ECHO, COUNTING)
    project.record()
    ran = project.run("--evalgate", "-s", env={"BROKEN": "1"}, process=True)
    held = [int(part.split()[0]) for part in ran.output.split("held=")[1:7]]
    assert [len(gate["runs"]["candidate"]["cases"]) for gate in ran.result["gates"]] == [20] * 6
    assert len(held) == 6
    assert max(held) == 0


def test_a_full_disk_is_never_green(project, monkeypatch):
    def disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    project.record(knows(), cases=questions(10), metrics=[metrics.exact_match()])
    monkeypatch.setattr(results.SpooledRecords, "keep", disk_full)
    ran = project.check()
    assert (ran.status, ran.verdict, ran.gate["runs"]) == (1, "invalid", None)
    assert "TMPDIR" in ran.result["reasons"][0]
