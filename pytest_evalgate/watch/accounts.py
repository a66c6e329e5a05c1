"""What a gate makes of its watched calls: outputs, the bill, its controls, and what changed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_evalgate.gate.pairing import model_findings
from pytest_evalgate.llm.running import RunningCall, as_part_of
from pytest_evalgate.records.case import Case, NotSupplied, Output, supplied
from pytest_evalgate.records.codec import digest, to_jsonable
from pytest_evalgate.records.control import Hook
from pytest_evalgate.records.cost import CANDIDATE, ModelCall, listed_calls
from pytest_evalgate.records.metric import Metric
from pytest_evalgate.records.result import Finding, Kind
from pytest_evalgate.records.runs import GateRuns
from pytest_evalgate.runner.arm import ArmSpec, Trace
from pytest_evalgate.runner.context import RunContext
from pytest_evalgate.runner.task import TaskCall
from pytest_evalgate.text.words import count
from pytest_evalgate.watch.prompts import changes, prompts_of
from pytest_evalgate.watch.reading import READ_FROM_CALLS, answering, filled_in, with_answer_of
from pytest_evalgate.watch.replay_findings import replay_findings
from pytest_evalgate.watch.replaying import Replaying
from pytest_evalgate.watch.requests import each_text
from pytest_evalgate.watch.seen import Seen
from pytest_evalgate.watch.tap import APP, Script, Tape

UNTIED = "outside any case"  # its arm in the bill


class Accounts:
    def __init__(self, context: RunContext, untied: Tape, counts: bool) -> None:
        settings = context.settings
        self.counts = counts  # whether watched calls enter metrics and the budget
        self.replaying = Replaying(context) if settings.replay else None
        self._context, self._untied = context, untied
        self._private = settings.store_outputs == "none"
        self._swaps = any("replies" in control.hooks for control in settings.controls)
        self._in_fixtures = {id(flight) for flight in untied.flights}
        self._firsts: dict[str, Sequence[ModelCall]] = {}  # by case, in the candidate's first run
        self._served: dict[str, set[str]] = {}
        self._watched = self._strays = 0
        self._task_reports = self._read_contexts = False

    def prepared(self, context: RunContext) -> RunContext:
        if self.replaying is None:
            return context
        context.clients.recorded = self.replaying.for_client
        flags = context.job.flags
        if flags.compares and not flags.use_cache:
            return context
        return replace(context, metrics=list(map(_untimed, context.metrics)))

    def script(self, spec: ArmSpec, case: Case, repeat: int) -> Script:
        script = Script(case.id, keeps=self._swaps and spec.name == CANDIDATE and not repeat)
        if self.replaying:
            script = self.replaying.script(case.id, -1 - repeat if spec.second_try else repeat, APP)
        if "replies" in spec.hooks:
            other, own = (
                side[case.id].passed.get("replies", [])
                for side in (spec.partner_traces, spec.own_traces)
            )
            given = with_answer_of(other, own) or [e for e in own if "body" in e]
            return script._replace(given=given, keeps=False)
        if (plant := spec.hooks.get("prompt")) and plant.applies(case):
            return script._replace(planted=plant.change(case, [], [])[0])
        return script

    def settled(self, arm: str, case: str, seen: Seen, made: TaskCall | None) -> TaskCall | None:
        """`made` is None for a metric's call, and for a task's that raised or must start again."""
        self._watched += len(seen.calls)
        output = made.output if made else None
        reported = made is not None and _reports_usage(made)
        self._task_reports |= reported
        # What the task reports wins, unless it would bill a replayed call.
        if not reported or any(call.replayed for call in seen.calls):
            self._bill(arm, seen.billed)
            made = made and made._replace(unmetered=()) if seen.calls else made
        if made is None or output is None:
            if self.replaying and not seen.spoilt:
                self.replaying.note(case, arm, seen.exchanges)
            return made
        watched = [self._as_priced_here(call) for call in seen.calls]
        waited = sum(call.seconds for call in watched if call.replayed)
        usage = output.usage
        if watched and self.counts and not reported:
            usage = [*listed_calls(usage), *(call.usage for call in watched)]
        price = self._context.meter.price
        output = replace(
            output,
            calls=[replace(call, arm=arm, cost=price(call)) for call in (*made.metered, *watched)],
            usage=usage,
            latency=(output.latency or 0.0) + waited,
        )
        return made._replace(output=output, trace=_traced(made.trace, seen, output))

    def _as_priced_here(self, call: ModelCall) -> ModelCall:
        """A server states its cost in its own currency."""
        return replace(call, cost=None) if call.cost and self._context.settings.prices else call

    def _bill(self, arm: str, calls: Sequence[ModelCall]) -> None:
        for call in map(self._as_priced_here, calls):
            as_part_of(RunningCall(arm), self._context.meter.add, call, self.counts)

    def _bill_untied(self, to_the_end: bool = False) -> None:
        flights = self._untied.flights
        for flight in [flight for flight in flights if to_the_end or flight.is_over]:
            flights.remove(flight)
            in_fixture, calls = id(flight) in self._in_fixtures, flight.billed()
            self._in_fixtures.discard(id(flight))
            self._strays += 0 if in_fixture else len(calls)
            if in_fixture or not self._task_reports:  # or else they may be those very calls
                self._bill(UNTIED, calls)

    def completed(self, spec: ArmSpec, calls: Sequence[TaskCall]) -> Sequence[TaskCall]:
        self._bill_untied()
        any_seen = self._firsts or any(call.output and call.output.calls for call in calls)
        done = []
        for call in calls:
            if self.replaying:
                self.replaying.note(call.case.id, spec.name, call.trace.passed.get("replies", []))
            if (output := call.output) and output.calls:
                self._remember(spec, call, output)
                output = filled_in(output, call.case.input) if self.counts else output
                self._read_contexts |= "contexts" in output.from_calls
            elif output and any_seen and self.counts and not self._strays:
                output = _of_no_call(output, contexts=self._read_contexts)
            done.append(call._replace(output=output))
        return done

    def _remember(self, spec: ArmSpec, call: TaskCall, output: Output) -> None:
        if spec.name == CANDIDATE and not spec.serial:
            self._firsts.setdefault(call.case.id, output.calls)
            for made in output.calls:
                if made.model and made.served_as:
                    self._served.setdefault(made.model, set()).add(made.served_as)

    def stored(self, output: Output) -> Output:
        redact = self._context.redact

        def stored(call: ModelCall) -> ModelCall:
            hashed = call.request if isinstance(call.request, str) else digest(call.request, 20)
            return replace(
                call,
                request=hashed if self._private else redact(call.request),
                reply=redact(call.reply),
                tool_calls=redact(to_jsonable(call.tool_calls)),
            )

        output = replace(output, calls=list(map(stored, output.calls)))
        if self._private and "contexts" in output.from_calls:
            return replace(output, contexts=NotSupplied(), from_calls=())
        return output

    def resumes(self, output: Output) -> bool:
        """Under store_outputs="none", not where a metric or a baseline may want the requests."""
        if self.replaying and all(call.replayed for call in output.calls):
            return False  # it costs nothing to make again
        if not (self._private and self.counts):
            return True
        reads_them = any(m.prepare or not m.builtin for m in self._context.metrics)
        return not self._context.job.flags.recording and (
            supplied(output.contexts) or not reads_them
        )

    def summed_up(self, runs: GateRuns) -> tuple[GateRuns, list[Finding]]:
        self._bill_untied(to_the_end=True)
        context, run, baseline = self._context, runs.candidate, runs.baseline
        settings, flags = context.settings, context.job.flags
        inputs = {case.id: case.input for case in context.case_set.cases}
        # If the app asked only what was recorded with the baseline, its prompts are those too.
        same = self.replaying.unchanged() if self.replaying and not flags.base else set()
        if baseline and baseline.prompts and same and same >= self._firsts.keys():
            calls, run = {}, replace(run, prompts=baseline.prompts)
        elif calls := self._comparable_calls():
            keeps_text = bool(settings.replay or settings.store_outputs == "full")
            run = replace(run, prompts=prompts_of(calls, inputs, keeps_text and not self._private))
        if self.counts:
            served = {name: ", ".join(sorted(as_)) for name, as_ in self._served.items()}
            run = replace(run, models=dict(sorted({**run.models, **served}.items())))
        found = list(replay_findings(self.replaying, flags)) if self.replaying else []
        if baseline and baseline.prompts and calls:
            told = list(model_findings(baseline, run))
            found += [f for f in changes(baseline.prompts, calls, inputs) if f not in told]
        if any(finding.kind is Kind.CONFIG_CHANGED for finding in found):  # it says that better
            found = [finding for finding in found if finding.kind is not Kind.NEW_REQUESTS]
        lines = self.replaying.lines(run) if self.replaying else ()
        return replace(runs, candidate=run, replies=lines), [*found, *self._findings()]

    def _comparable_calls(self) -> dict[str, list[ModelCall]]:
        """With no key, and the same in any checkout. A resumed case may have only hashes."""
        redact = self._context.redact
        portable = self.replaying.library.portable if self.replaying else str
        return {
            case: [replace(c, request=each_text(redact(c.request), portable)) for c in made]
            for case, made in self._firsts.items()
            if not any(isinstance(call.request, str) for call in made)
        }

    def _findings(self) -> Iterator[Finding]:
        context = self._context
        if self._strays:
            what = f"{count(self._strays, 'model call')} could not be tied to a running case"
            advice = (
                "Such a call is in no metric, and is never replayed. It comes after its case, "
                "from a thread that no ThreadPoolExecutor or asyncio started, or through a proxy "
                "that the test does not take as a fixture."
            )
            yield Finding.of("warning", Kind.UNTIED_CALLS, what, advice)
        if self._watched and not self.counts:
            what = "the baseline has no watched model calls, so these enter no metric or budget"
            advice = "Record it again to count them: pytest --evalgate-update"
            yield Finding.of("note", Kind.CALLS_NOT_COUNTED, what, advice)
        if self.replaying and not (self._watched or any(self.replaying.asked.values())):
            advice = "Start an app in another process with evalgate_proxy."
            if context.cases and not context.journal.recalled:
                what = "no call to a model was seen, so there is nothing to replay"
                yield Finding.of("warning", Kind.NOT_REPLAYED, what, advice)
        if self._read_contexts and any(_may_read_contexts(m) for m in context.metrics):
            yield READ_FROM_CALLS


def _may_read_contexts(metric: Metric) -> bool:
    needs = getattr(getattr(metric.prepare, "question", None), "needs", ["contexts"])
    return metric.prepare is not None and metric.spec.reads != "cost" and "contexts" in needs


def _reports_usage(made: TaskCall) -> bool:
    """Beyond what went through `arm.chat`."""
    given = made.output is not None and made.output.usage is not None
    return bool(made.unmetered) or (given and not made.metered)


def _of_no_call(output: Output, contexts: bool) -> Output:
    """Where others are seen to call a model, this case is known not to have."""
    usage = [] if output.usage is None else output.usage
    if contexts and not supplied(output.contexts):
        return replace(output, usage=usage, contexts=[], from_calls=["contexts"])
    return replace(output, usage=usage)


def _traced(trace: Trace, seen: Seen, output: Output) -> Trace:
    """As if the calls had gone through hooks of the arm."""
    passed = dict(trace.passed)
    if seen.alterable:
        passed["prompt"] = []
    if seen.exchanges:
        passed["replies"] = list(seen.exchanges)
    if chats := [exchange for exchange in seen.exchanges if not exchange["embeds"]]:
        chats[answering([exchange["text"] for exchange in chats], output.text)]["answers"] = True
    changed: tuple[Hook, ...] = ("prompt",) if seen.altered else ()
    return replace(trace, passed=passed, changed=trace.changed + changed)


def _untimed(metric: Metric) -> Metric:
    """A replayed call takes as long as it once did, whatever it would take now."""
    return replace(metric, spec=replace(metric.spec, advisory=True)) if metric.timed else metric
