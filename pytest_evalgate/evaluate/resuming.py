"""Opens a gate's journal, and takes up an interrupted run if nothing has changed since."""

import os
from pathlib import Path

from pytest_evalgate.baseline.file import FILE_PATTERN
from pytest_evalgate.evaluate.setup import Job
from pytest_evalgate.files.git import tree_state
from pytest_evalgate.files.project import CACHE_FOLDER
from pytest_evalgate.records.result import Finding
from pytest_evalgate.runner.journal import Journal
from pytest_evalgate.text.sanitize import Redact
from pytest_evalgate.text.words import listing


def open_journal(job: Job, plan: str, redact: Redact) -> tuple[Journal, list[Finding]]:
    """`plan` is a hash of the cases and of the settings that shape an output."""
    written = [Path(os.path.relpath(p, job.root)).as_posix() for p in job.mode.outputs]

    def is_baseline(file: Path) -> bool:
        return file.is_relative_to(job.baseline_path.parent) and file.match(FILE_PATTERN)

    tree = {
        name: state
        for name, state in tree_state(job.root).items()
        if name not in written and not is_baseline(job.root / name)
    }
    part = (
        "-{}-of-{}".format(*job.mode.shard) if job.mode.shard else "-smoke" * bool(job.mode.smoke)
    )
    path = job.root / CACHE_FOLDER / f"outputs-{job.baseline_path.stem}{part}.jsonl"
    journal = Journal(path, tree | {"the gate's cases or config": plan}, redact)

    def written_by_that_run(name: str) -> bool:
        file = job.root / name
        if file.suffix == ".py" or not file.is_file():
            return False
        stat = file.stat()  # a file that was moved here keeps its mtime
        return max(stat.st_mtime, stat.st_ctime) <= path.stat().st_mtime

    changed = journal.resume(written_by_that_run) if job.mode.resume else []
    if changed is None:
        return journal, [Finding("note", "Resume", "there was no interrupted run to resume")]
    if changed:
        advice = f"Changed since: {listing(changed)}. An old output would hide that change."
        return journal, [Finding("warning", "Resume", "every case was run again", advice)]
    return journal, []
