"""python -m benchmarks.watching

What watching and replay cost: whole pytest runs of real gates, with the openai SDK and a server on
loopback in another process. It fails if a target is missed.
"""

import contextlib
import io
import json
import multiprocessing
import os
import random
import sys
import time
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import openai
import pytest

from benchmarks.calibration.tables import table
from examples.shop.app import ARTICLES, SYSTEM
from pytest_evalgate import metrics
from pytest_evalgate.baseline.file import REPLIES_SUFFIX
from tests.watch.providers import Provider

ROUNDS = 7
WATCHED_CALLS, REPLAYED_CALLS, STREAMS = 200, 1000, 15  # in one gate
DELAY = 0.05  # seconds before the server's first token
MOST_ADDED_MS, MOST_ADDED_TO_FIRST_TOKEN, MOST_TIMES_THE_SDK = 1.0, 0.05, 2.0
MOST_GROWTH = 1.25  # in what a new character of distinct text adds to the file

WORDS = sorted({word for article in ARTICLES for word in article["text"].split()})
TEST = """\
import pytest

@pytest.mark.evalgate(repeats=1)
def test_gate(evalgate, given):
    evalgate.run(given.task, **given.settings)
"""


def text(seed, words):
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def reply_to(prompt):
    return text(prompt, 30)


def passages(number):
    return [article["text"] for article in random.Random(number).sample(ARTICLES, 5)]


def cases(count):
    """Each has a whole RAG prompt, of about 1,700 characters."""
    prompts = ("\n\n".join([*passages(n), text(n, 12)]) for n in range(count))
    return [
        {"id": f"c{n}", "input": str(n), "expected": reply_to(prompt), "prompt": prompt}
        for n, prompt in enumerate(prompts)
    ]


def serve(pipe, served):
    def answer(seen):
        served.value += 1
        if seen.json["model"] == "gpt-4o":
            time.sleep(DELAY)
        return reply_to(seen.user)

    with Provider(answer) as provider:
        pipe.send(provider.url)
        pipe.recv()


class Gate:
    """A project with one gate, which runs in this process."""

    def __init__(self, folder, name, task, **settings):
        self.root, self.task = Path(folder, name), task
        self.settings = {"metrics": [metrics.exact_match()], **settings}
        self.root.mkdir()
        (self.root / "pytest.ini").touch()
        (self.root / f"test_{name}.py").write_text(TEST)

    @pytest.fixture
    def given(self):
        return self

    def run(self, *options):
        """The CPU-seconds of the whole run, its report included."""
        began, always = time.process_time(), ["-q", "-pevalgate", "--assert=plain"]
        with contextlib.chdir(self.root), contextlib.redirect_stdout(io.StringIO()) as report:
            status = pytest.main([*always, *(options or ["--evalgate"])], plugins=[self])
        if status:
            raise SystemExit(report.getvalue())
        return time.process_time() - began

    def record(self):
        return self.run("--evalgate-update")

    @property
    def replies_size(self):
        (path,) = self.root.glob(f"baselines/*{REPLIES_SUFFIX}")
        return path.stat().st_size


def chat(client, *turns, stream=False, model="gpt-4o-mini", waits=None):
    messages = [{"role": "system", "content": SYSTEM}]
    messages += [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(turns)]
    worked, began = time.thread_time(), time.perf_counter()
    reply = client.chat.completions.create(model=model, messages=messages, stream=stream)
    if not stream:
        return reply.choices[0].message.content
    pieces = filter(None, (chunk.choices[0].delta.content for chunk in reply))
    first = next(pieces)
    if waits is not None:
        waits.append((time.thread_time() - worked, time.perf_counter() - began))
    return first + "".join(pieces)


def asking(client, **how):
    return lambda case: chat(client, case.meta["prompt"], **how)


def in_turns(runs, rounds=ROUNDS):
    """Shuffled turns spread a drift of the machine over all."""
    done, shuffler = {name: [] for name in runs}, random.Random(0)
    for _ in range(rounds):
        for name in shuffler.sample(list(runs), len(runs)):
            done[name].append(runs[name]())
    return done


def start_up(bench):
    """It must come first: the cost is that of what a process loads at its first watched call."""
    gate = bench.gate("start_up", asking(bench.client), cases=cases(10), watch=False)
    without = [gate.record() for _ in range(4)][1:]
    gate.settings["watch"] = True
    first = gate.record()
    yield "One-off start-up, CPU", f"{1000 * (first - median(without)):.0f} ms", "", True


def a_fifth(bench):
    def changed(case):  # another request, to which the server gives the same reply
        model = "gpt-4o-mini" if int(case.input) % 5 else "gpt-4.1-mini"
        return chat(bench.client, case.meta["prompt"], model=model)

    for repeats in (1, "auto"):
        settings = {"cases": cases(100), "replay": True, "repeats": repeats}
        gate = bench.gate(f"fifth_{repeats}", asking(bench.client), **settings)
        gate.record()
        unchanged = bench.paid(gate.run)
        gate.task = changed
        paid, again = bench.paid(gate.run), bench.paid(gate.run)
        live = bench.paid(partial(gate.run, "--evalgate", "--evalgate-live"))
        what = f"Calls paid, repeats={repeats}: unchanged, a fifth changed, its re-run, live"
        found = f"{unchanged}, {paid}, {again}, {live}"
        yield what, found, "0, a fifth, 0, all", (unchanged, 5 * paid, again) == (0, live, 0)


def added_to_a_call(bench):
    for stream in (False, True):
        task, gates = asking(bench.client, stream=stream), {}
        for watch in (False, True):
            name = f"call_{stream}_{watch}"
            gates[watch] = bench.gate(name, task, cases=cases(WATCHED_CALLS), watch=watch)
            gates[watch].record()
        took = in_turns({watch: gate.run for watch, gate in gates.items()})
        to_ms = 1000 / WATCHED_CALLS
        added = to_ms * median(on - off for on, off in zip(took[True], took[False], strict=True))
        found = f"{added:.2f} ms, on {to_ms * median(took[False]):.2f} ms"
        what = f"CPU added to a {'streamed' if stream else 'plain'} call"
        yield what, found, f"under {MOST_ADDED_MS:g} ms", added < MOST_ADDED_MS


def first_token(bench):
    waits, gates = {False: [], True: []}, {}
    for watch in waits:
        task = asking(bench.client, stream=True, model="gpt-4o", waits=waits[watch])
        gates[watch] = bench.gate(f"token_{watch}", task, cases=cases(STREAMS), watch=watch)
        gates[watch].record()
    in_turns({watch: gate.run for watch, gate in gates.items()})
    # On a busy machine the clock mostly shows waits for a core, so the CPU time is the target.
    (cpu_off, off), (cpu_on, on) = (map(median, zip(*w, strict=True)) for w in waits.values())
    share = (cpu_on - cpu_off) / (DELAY + cpu_off)
    what = f"CPU added before the first token, which the server delays by {1000 * DELAY:g} ms"
    found = f"{share:.1%}: {1000 * (cpu_on - cpu_off):.2f} ms"
    most = MOST_ADDED_TO_FIRST_TOKEN
    yield what, found, f"at most {most:.0%}", share <= most
    yield "The same by the clock", f"{1000 * on:.1f} ms, to {1000 * off:.1f} ms", "", True


def _instant(client, stream):
    """A client whose transport at once gives one of the server's replies."""
    messages = [{"role": "user", "content": cases(1)[0]["prompt"]}]
    create = client.chat.completions.with_raw_response.create
    real = create(model="gpt-4o-mini", messages=messages, stream=stream).http_response
    http = sys.modules[type(real).__module__.partition(".")[0]]  # httpx or httpx2
    body, headers = real.read(), {"content-type": real.headers["content-type"]}
    transport = http.MockTransport(lambda _: http.Response(200, headers=headers, content=body))
    return client.with_options(http_client=http.Client(transport=transport))


def _bare(client, prompts, stream):
    began = time.process_time()
    for prompt in prompts:
        chat(client, prompt, stream=stream)
    return time.process_time() - began


def replaying(bench):
    rows = cases(REPLAYED_CALLS)
    for kind, stream in (("plain", False), ("streamed", True)):
        task, mock = asking(bench.client, stream=stream), _instant(bench.client, stream)
        gate = bench.gate(f"replay_{kind}", task, cases=rows, replay=True)
        # What the gate costs anyway. The mock has one reply, which is right for one case.
        floor = bench.gate(f"floor_{kind}", asking(mock, stream=stream), cases=rows, watch=False)
        gate.record()
        floor.record()
        bare = partial(_bare, mock, [row["prompt"] for row in rows], stream)
        before = bench.served.value
        took = in_turns({"gate": gate.run, "floor": floor.run, "sdk": bare}, rounds=3)
        ours, unwatched, sdk = map(median, took.values())
        what = f"A run that replays {REPLAYED_CALLS:,} {kind} calls, to the SDK alone on a mock"
        met = ours / sdk < MOST_TIMES_THE_SDK and bench.served.value == before
        found = f"{ours / sdk:.2f}x: {ours:.2f} s, to {sdk:.2f} s"
        yield what, found, f"under {MOST_TIMES_THE_SDK:g}x", met
        found = f"{ours / unwatched:.2f}x: {ours:.2f} s, to {unwatched:.2f} s"
        yield f"That {kind} run, to the same gate on the mock with watch=False", found, "", True


def _file(bench, count, turns):
    """Its size, and that of the distinct paragraphs in its requests and replies."""
    distinct, sent = {SYSTEM}, []

    def converse(case):
        said = [case.meta["prompt"]]
        for turn in range(turns):
            sent.append(len(json.dumps([SYSTEM, *said])))
            said += [chat(bench.client, *said), text(f"{case.id} {turn}", 12)]
        distinct.update(paragraph for one in said[:-1] for paragraph in one.split("\n\n"))
        return said[1]

    gate = bench.gate(f"file_{count}_{turns}", converse, cases=cases(count), replay=True)
    gate.record()
    size, different = gate.replies_size, sum(map(len, distinct))
    bench.sizes.append([count, turns, *(f"{n / 1000:,.0f}" for n in (sum(sent), different, size))])
    return size, different


def file_size(bench):
    """By slopes, since the passages that all cases share are a fixed part of the distinct text."""
    steps = {
        "cases": [(count, 1) for count in (50, 200, 800)],
        "turns": [(10, turns) for turns in (2, 8, 32)],
    }
    for name, shapes in steps.items():
        sizes = pairwise(_file(bench, *shape) for shape in shapes)
        early, late = ((new[0] - old[0]) / (new[1] - old[1]) for old, new in sizes)
        what = f"Bytes of the replies file for a new character of text, with more and more {name}"
        found = f"{late / early:.2f}x: {early:.1f}, then {late:.1f}"
        yield what, found, f"at most {MOST_GROWTH:g}x", late / early <= MOST_GROWTH


@contextlib.contextmanager
def set_up():
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    os.environ.pop("GITHUB_BASE_REF", None)
    processes = multiprocessing.get_context("spawn")
    (ours, theirs), served = processes.Pipe(), processes.Value("i", 0)
    server = processes.Process(target=serve, args=(theirs, served), daemon=True)
    server.start()

    def paid(run):
        before = served.value
        run()
        return served.value - before

    with (
        TemporaryDirectory() as folder,
        openai.OpenAI(base_url=f"{ours.recv()}/v1", api_key="placeholder") as client,
    ):
        gate = partial(Gate, folder)
        yield SimpleNamespace(client=client, gate=gate, served=served, paid=paid, sizes=[])
    ours.send("stop")
    server.join()


def main():
    rows = []
    with set_up() as bench:
        for measure in (start_up, a_fifth, added_to_a_call, first_token, replaying, file_size):
            for row in measure(bench):
                rows.append(row)
                print(f"[{time.process_time():.0f} CPU-s] {row[0]}: {row[1]}", flush=True)
    table(["Measure", "Found", "Target"], [row[:3] for row in rows])
    table(["Cases", "Turns", "Prompts sent, kB", "Distinct text, kB", "File, kB"], bench.sizes)
    if misses := [f"Missed: {what}: {found}." for what, found, _, met in rows if not met]:
        raise SystemExit("\n".join(misses))


if __name__ == "__main__":
    main()
