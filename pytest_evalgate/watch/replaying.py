"""A gate under `replay`: which replies it may use, which it has used, and their file."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_evalgate.baseline.file import replies_path
from pytest_evalgate.files.git import commit_of, git
from pytest_evalgate.files.project import CACHE_FOLDER, repository_root, root_around
from pytest_evalgate.files.text import (
    MAX_BYTES,
    file_error,
    make_ignored_folder,
    shown,
    write_atomically,
)
from pytest_evalgate.gate.errors import is_outage
from pytest_evalgate.gate.verdict import with_findings
from pytest_evalgate.llm.reply import Reply, Request
from pytest_evalgate.llm.running import running_call
from pytest_evalgate.records.cost import CANDIDATE, Role
from pytest_evalgate.records.errors import RunStopped
from pytest_evalgate.records.result import Finding, GateResult, Kind
from pytest_evalgate.records.runs import ArmRun, FollowUp, GateRuns
from pytest_evalgate.records.settings import Settings
from pytest_evalgate.runner.context import Flags, RunContext
from pytest_evalgate.watch.apis import without_media
from pytest_evalgate.watch.flight import key_of
from pytest_evalgate.watch.hooks import attached
from pytest_evalgate.watch.library import Library
from pytest_evalgate.watch.replies_file import from_lines, to_lines
from pytest_evalgate.watch.requests import is_real_key
from pytest_evalgate.watch.tap import APP, TAP, Exchange, Script, Tape

if TYPE_CHECKING:
    from pytest_evalgate.llm.options import ModelOptions

ByCase = Mapping[str, Mapping[str, Exchange]]  # and then by key

_STORED = "key arm url api request headers body binary unfinished seconds reply".split()  # noqa: SIM905
_CLIENTS: dict[Role, str] = {"task": "arm.chat", "judge": "judge"}
_OF_THE_APP = (APP, _CLIENTS["task"])


class Replaying:
    def __init__(self, context: RunContext) -> None:
        job, setting = context.job, context.settings.replay
        self._job, self._redact = job, context.redact
        self._private = job.settings.store_outputs == "none"
        self.path = _file_of(job.baseline_path, job.root, self._private)
        self.base = job.flags.base if job.flags.compares and not self._private else None
        masks = setting["mask"] if isinstance(setting, Mapping) else ()
        self.library = Library(job.id, job.root, masks, _trusts_cache(job.root, job.flags))
        self.library.redact = context.redact
        self.damage: list[Finding] = []
        self.recorded: ByCase = {}
        self._of_branch: ByCase = {}
        self._lines: Sequence[str] = ()  # that `recorded` was read from
        # --evalgate-add leaves the other cases' replies as they are, on both sides of a conflict.
        self._others = from_lines(_lines_on_disk(self.path)).cases if job.flags.add else {}
        if job.flags.use_cache:
            own = _lines_on_disk(self.path)
            theirs = own if self.base is None else _lines_on(self.base, self.path, job.root)
            self.recorded, self._lines = self._read(own, self.path), theirs
            if theirs != own:
                label = Path(f"{self.base}:{shown(self.path)}")
                self._of_branch, self.recorded = self.recorded, self._read(theirs, label)
        # By case, all that this run asked for, each with its "source" and "arm".
        self.asked: defaultdict[str, list[Exchange]] = defaultdict(list)
        self._rounds = {case: _rounds(by_key) for case, by_key in self.recorded.items()}

    def _read(self, lines: Sequence[str], path: Path) -> ByCase:
        cases, damage = from_lines(lines, path=path)
        if damage and not (damage.conflict and self._job.flags.add):
            what = "has merge-conflict markers" if damage.conflict else "is damaged"
            advice = (
                "Its intact cases are replayed, and the model is asked for the rest. "
                f"pytest --evalgate-{'add' if damage.conflict else 'update'} writes it again, "
                "and pays only for those."
            )
            where = f"{shown(path)}:{damage.line} {what}"
            self.damage.append(Finding.of("warning", Kind.REPLIES_DAMAGED, where, advice))
        return {
            case: {exchange["key"]: exchange for exchange in exchanges}
            for case, exchanges in cases.items()
        }

    def script(self, case: str, repeat: int, by: str) -> Script:
        """A second try has the repeat -1 - n."""
        stands_in, job = None, self._job
        if job.flags.compares:
            rounds = self._rounds.get(case) or _rounds(self._of_branch.get(case, {}))
            if repeat < 0:
                stands_in = -1 - repeat
            elif job.settings.auto and 0 < rounds <= repeat:
                stands_in = repeat % rounds
        return Script(
            case,
            by,
            repeat,
            self.library,
            self.recorded.get(case, {}),
            stands_in,
            self._of_branch.get(case, {}),
            keeps=True,
            private=self._private,
        )

    def note(self, case: str, arm: str, exchanges: Sequence[Exchange]) -> None:
        self.asked[case] += [{**e, "arm": arm} for e in exchanges if e["source"] != "given"]

    def recorded_rounds(self, runs: GateRuns, settings: Settings) -> FollowUp | None:
        """They cost nothing, and only with them does an unchanged case score as it was recorded."""
        if not (settings.auto and self._job.flags.compares) or runs.not_run:
            return None

        calls = [
            (case.id, len(case.trials))
            for case in runs.candidate.cases
            if len(case.trials)
            < (self._rounds.get(case.id) or _rounds(self._of_branch.get(case.id, {})))
            if self._sources(case.id) in ({"recorded"}, {"branch"})
        ]
        if not calls or is_outage(runs.candidate, settings):
            return None
        return FollowUp("candidate", calls, "replaying the recorded rounds")

    def _sources(self, case: str, by: Sequence[str] = ()) -> set[str]:
        own = (e for e in self.asked[case] if e["arm"] == CANDIDATE and not e.get("embeds"))
        return {e["source"] for e in own if not by or (e["key"] and maker_of(e) in by)}

    def unchanged(self) -> set[str]:
        """The cases in which the app asked just what was recorded, and so got the same replies."""
        return {case for case in self.asked if self._sources(case, _OF_THE_APP) == {"recorded"}}

    def lines(self, run: ArmRun) -> list[str]:
        """Without further tries, which no baseline holds."""
        sources = {e["source"] for own in self.asked.values() for e in own if not e.get("embeds")}
        if sources == {"recorded"} and not (
            self._job.flags.recording or self._job.flags.shard or self.damage
        ):
            return list(filter(None, self._lines))
        cases = dict(self._others)
        for case in run.cases:
            cases.pop(case.id, None)
            kept: dict[str, Exchange] = {}
            for exchange in self.asked[case.id]:
                whole = exchange["key"] and ("body" in exchange or "reply" in exchange)
                if whole and repeat_of(exchange) < len(case.trials):
                    stored = {
                        name: exchange[name] for name in _STORED if exchange.get(name) is not None
                    }
                    kept.setdefault(exchange["key"], stored)
            old = self.recorded.get(case.id, {})
            # Calls that the app makes at once come in any order.
            ordered = sorted(
                kept.values(), key=lambda e: (e["arm"] != CANDIDATE, e["arm"], repeat_of(e))
            )
            if kept:
                cases[case.id] = list(old.values()) if old == kept else ordered
        return to_lines(self._job.id, cases)

    def for_client(self, role: Role, options: "ModelOptions") -> "_OfClient":
        return _OfClient(self, _CLIENTS[role], options)


class _OfClient:
    """The replies of the judge or of `arm.chat`, whose client has a cache of its own."""

    def __init__(self, replaying: Replaying, by: str, options: "ModelOptions") -> None:
        self._replaying, self._by, self._options = replaying, by, options
        self._url = "function" if options.function else options.base_url
        self._of_branch: set[str] = set()

    def _find(self, request: Request, repeat: int) -> tuple[str, Exchange | None, Exchange | None]:
        """Its key, what is recorded for it, and what the branch has."""
        script = self._replaying.script(running_call().case or "", repeat, self._by)
        sameness = self._replaying.library.identity(self._url, without_media(request))
        repeats = [repeat] if script.stands_in is None else [repeat, script.stands_in]
        keys = [key_of(one, self._by, sameness, 0) for one in repeats]
        recorded, of_branch = (
            next(filter(None, map(side.get, keys)), None)
            for side in (script.recorded, script.of_branch)
        )
        return keys[0], recorded, of_branch

    def recall(self, request: Request, repeat: int) -> Reply | None:
        key, found, of_branch = self._find(request, repeat)
        if not found and of_branch and self._replaying.library.has_no_key:
            found = of_branch
            self._of_branch.add(key)
        return Reply(**found["reply"], cached=True) if found else None

    def keep(self, request: Request, repeat: int, reply: Reply) -> None:
        key, recorded, of_branch = self._find(request, repeat)
        fields = asdict(replace(reply, seconds=round(reply.seconds, 3)))
        del fields["cached"]
        exchange: Exchange = {"key": key, "reply": fields, "source": "live"}
        if key in self._of_branch and of_branch:
            exchange = {**of_branch, "source": "branch"}
        elif recorded and Reply(**recorded["reply"]) == Reply(**fields):
            exchange = {**recorded, "source": "recorded"}
        if (running := running_call()).case is not None:
            self._replaying.note(running.case, running.arm, [exchange])

    def instead_of(self, stop: RunStopped, request: Request, repeat: int) -> Reply:
        library = self._replaying.library
        if not is_real_key(self._options.api_key) and self._find(request, repeat)[2]:
            library.has_no_key = True
        if reply := self.recall(request, repeat):
            return reply
        case = running_call().case
        if case is None or not self._replaying.recorded:
            raise stop
        raise RunStopped(f"{stop} No recorded reply fits the {self._by} request for {case}.")


def repeat_of(exchange: Exchange) -> int:
    return int(exchange["key"].partition("/")[0])


def maker_of(exchange: Exchange) -> str:
    return str(exchange["key"].partition("/")[2].rsplit("/", 2)[0])


def _rounds(by_key: Mapping[str, Exchange]) -> int:
    """Of a task that no watched call shows to be replayed, none: its rounds may be paid for."""
    own = (e for e in by_key.values() if e["arm"] == CANDIDATE and maker_of(e) in _OF_THE_APP)
    return 1 + max(map(repeat_of, own), default=-1)


def _trusts_cache(root: Path, flags: Flags) -> bool:
    """One that is committed is the branch's own evidence."""
    return flags.use_cache and not (flags.base and git(root, "ls-files", "--", CACHE_FOLDER))


def _file_of(baseline: Path, root: Path, private: bool) -> Path:
    path = replies_path(baseline)
    return root / CACHE_FOLDER / path.name if private else path


def _lines_on_disk(path: Path) -> list[str]:
    try:
        if path.stat().st_size > MAX_BYTES:
            problem = f"the file is over {MAX_BYTES // 2**20} MiB"
            raise file_error(path, None, f"{problem}. Delete it, and split the gate.")
        return path.read_text("utf-8-sig", "replace").split("\n")
    except OSError:
        return []


def _lines_on(ref: str, path: Path, root: Path) -> list[str]:
    """Where the ref can't be read, the gate is invalid anyway, and says so."""
    name, commit = Path(os.path.relpath(path, root)).as_posix(), commit_of(ref, root)
    text = commit and git(root, "cat-file", "blob", f"{commit}:./{name}")
    return text.replace("\r\n", "\n").split("\n") if text else []


def with_replies_written(result: GateResult, baseline: Path, root: Path) -> GateResult:
    """After a recording. A gate that no longer commits replies loses its file."""
    if not (result.recorded and result.runs):
        return result
    private, lines = result.settings.get("store_outputs") == "none", result.runs.replies
    path, committed, said = _file_of(baseline, root, private), replies_path(baseline), []
    if committed.exists() and (private or not lines):
        committed.unlink()
        said.append(f"{shown(committed)} is deleted")
    if lines and sum(line == lines[0] for line in lines) > 1:  # of several shards
        lines = to_lines(result.id, from_lines(lines).cases)
    if lines and [*lines, ""] != _lines_on_disk(path):
        if private:
            make_ignored_folder(path.parent)
        write_atomically(path, (f"{line}\n" for line in lines))
        said += [] if private else [f"{shown(path)} holds prompts and replies"]
    found = [Finding.of("note", Kind.RECORDED, what, "Commit it too.") for what in said]
    return with_findings(result, found)


def with_replies_of_saved(result: GateResult, folder: Path) -> GateResult:
    """For a result file that was recorded into the repository that `folder` is in."""
    baseline = repository_root(root_around(folder)).resolve() / (result.place.baseline_file or "")
    return with_replies_written(result, baseline, root_around(baseline.parent))


@contextmanager
def pooling_embeddings(root: Path, flags: Flags) -> Iterator[None]:
    """Around a gate's fixtures and its test. The gate takes over what is seen here."""
    library = Library("", root, (), _trusts_cache(root, flags))
    with closing(library.cache), attached(TAP):
        TAP.untied.append(Tape(Script(library=library)))
        try:
            yield
        finally:
            TAP.untied.pop()
