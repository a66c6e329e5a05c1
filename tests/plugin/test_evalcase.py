"""`@pytest.mark.evalcase`, on whole projects."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from pytest_evalgate.plugin.evalcase.cases import _guarded
from tests.conftest import ROOT
from tests.project import slow
from tests.repository import empty_repo  # noqa: F401
from tests.watch.bot import knowing
from tests.watch.providers import Provider

FILE = "evals/test_bot.py"
GATE = f"{FILE}::test_bot"
# BAD=3 fails test 3 on every try, ONCE=3 on its first. Each try is noted in `tries`.
HEAD = """\
import collections, os, pathlib, pytest

TRIES = collections.Counter()

def has(name, n):
    return str(n) in os.environ.get(name, "").split(",")

def note(text):
    with open(pathlib.Path(__file__).parents[2] / "tries", "a") as file:
        print(text, file=file)

def answer(n):
    TRIES[n] += 1
    note(n)
    print("asking", n)
    if has("SKIP", n):
        pytest.skip("not today")
    if has("DOWN", n):
        raise ConnectionError("no route")
    if has("CRASH", n):
        os._exit(0)
    return "wrong" if has("BAD", n) or (has("ONCE", n) and TRIES[n] == 1) else "right"
"""
BOT = """
@pytest.mark.evalcase{}
@pytest.mark.parametrize("n", range(int(os.environ.get("SIZE", 8))))
def test_bot(n):
    assert answer(n) == "right"
"""
PLAIN = """
def test_plain():
    assert answer("plain") == "right"
"""


def tries(project):
    """Since the last look."""
    path = project.root.parent / "tries"
    noted = path.read_text().split() if path.exists() else []
    path.unlink(missing_ok=True)
    return noted


def outcomes(ran):
    """By each line of -v."""
    lines = re.findall(r"^(\S+\.py\S*) (PASSED|FAILED|XFAIL|XPASS|SKIPPED|ERROR)", ran.output, re.M)
    return {name.removeprefix(FILE).removeprefix("::"): word for name, word in lines}


def scores(ran, name="passed"):
    cases = ran.gate["runs"]["candidate"]["cases"]
    return {case["id"]: [trial["scores"].get(name) for trial in case["trials"]] for case in cases}


@pytest.fixture
def bot(project):
    project.write(FILE, HEAD, BOT.format(""), PLAIN)
    project.record_once(__name__)
    tries(project)
    return project


def test_plain_pytest_runs_them_as_ever(bot):
    ran = bot.run("-v", "--strict-markers", env={"ONCE": "2"})
    assert (ran.status, ran.report, len(tries(bot))) == (1, "", 9)
    assert outcomes(ran)["test_bot[2]"] == "FAILED"


def test_a_flaky_test_is_tolerated_and_each_test_is_shown(bot):
    ran = bot.run("--evalgate", "-v", "-x", "--junitxml=junit.xml", env={"ONCE": "2"})
    assert (ran.status, ran.verdict, ran.gate["id"]) == (0, "pass", GATE)
    assert ran.gate["flaky"] == ["test_bot[2]"]
    each = {f"test_bot[{n}]": "XFAIL" if n == 2 else "PASSED" for n in range(8)}
    assert outcomes(ran) == {"test_bot": "PASSED", **each, "test_plain": "PASSED"}
    assert re.findall(r"(\d+)%\]", ran.output) == [str(10 * n) for n in range(1, 11)]
    junit = ElementTree.parse(bot.root / "junit.xml")
    assert [case.get("name") for case in junit.iter("testcase")] == list(outcomes(ran))


def test_a_broken_test_is_red_on_its_line_with_its_assertion(bot):
    ran = bot.run("--evalgate", "-v", "--assert=rewrite", env={"BAD": "5", "ONCE": "2"})
    assert (ran.status, ran.verdict, ran.gate["broken"]) == (1, "regressed", ["test_bot[5]"])
    assert [n for n, word in outcomes(ran).items() if word == "FAILED"] == [
        "test_bot",
        "test_bot[5]",
    ]
    worst, source = ran.gate["worst"][0], (bot.root / FILE).read_text().splitlines()
    assert ran.gate["place"]["cases_file"] == FILE
    assert source[worst["line"] - 1].strip() == 'assert answer(n) == "right"'
    assert worst["reason"].startswith("assert 'wrong' == 'right'")
    assert (ran.output.count("asking 5"), ran.output.count("_ test_bot[5] _")) == (1, 1)


@pytest.mark.slow
def test_the_annotation_the_page_and_the_audit(bot, capsys):
    from pytest_evalgate.cli import main

    env = {"BAD": "5", "GITHUB_ACTIONS": "true"}
    ran = bot.run("--evalgate", "--assert=rewrite", "--evalgate-html=page.html", env=env)
    assert "test_bot[5]" in (bot.root / "page.html").read_text("utf-8")
    assert main(["audit", str(bot.result_file)]) == 0, capsys.readouterr().out
    assert re.search(rf"^::error file={FILE},line=\d+,.*test_bot\[5\]", ran.output, re.M)
    line = ran.gate["worst"][0]["line"]
    assert re.search(rf"^::warning file={FILE},line={line},.*assert 'wrong'", ran.output, re.M)


def test_an_unmarked_failure_is_never_hidden(bot):
    ran = bot.run("--evalgate", env={"BAD": "plain"})
    assert (ran.status, ran.verdict) == (1, "pass")


@pytest.mark.parametrize(
    ("env", "status", "field", "ids"),
    [
        ({"SIZE": "9"}, 0, "added", ["test_bot[8]"]),
        slow({"SIZE": "9", "BAD": "8"}, 1, "added", ["test_bot[8]"]),
        ({"SKIP": "3"}, 0, "removed", ["test_bot[3]"]),
        slow({"SKIP": "3,4"}, 1, "removed", ["test_bot[3]", "test_bot[4]"]),
    ],
)
def test_new_and_skipped_tests(bot, env, status, field, ids):
    ran = bot.run("--evalgate", env=env)
    assert (ran.status, ran.gate[field]) == (status, ids)


def test_a_gate_whose_tests_all_skip_records_nothing(project):
    project.write(FILE, HEAD, "pytestmark = pytest.mark.skip(reason='no key')", BOT.format(""))
    ran = project.run("--evalgate-update")
    assert (ran.status, project.baselines) == (1, [])
    assert ran.found("invalid", "set_up", "no key", "--deselect")


def test_an_outage_is_invalid_and_a_test_that_always_errs_is_red(bot):
    bot.write("pyproject.toml", "[tool.evalgate]\nretries = 0\n")
    ran = bot.run("--evalgate", env={"DOWN": "1,2,3,4"})
    assert (ran.status, ran.verdict, ran.gate["errors"]) == (1, "invalid", 4)
    assert ran.found("invalid", "task_errors", "ConnectionError: no route")
    assert bot.run("--evalgate", env={"DOWN": "1"}).status == 1


FIXTURES = """
def tracked(name):
    note(f"+{name}")
    if has("NO_SET_UP", name):
        raise ValueError(f"no {name}")
    yield []
    note(f"-{name}")
    if has("NO_TEARDOWN", name):
        raise ValueError(f"{name} is stuck")

@pytest.fixture(scope="module")
def index():
    yield from tracked("index")

@pytest.fixture(scope="class")
def login():
    yield from tracked("login")

@pytest.fixture
def cart():
    yield from tracked("cart")

pytestmark = pytest.mark.evalcase(repeats=2)

class TestShop:
    @pytest.mark.parametrize("history", [["hi"], ["ho"]])
    def test_buy(self, index, login, cart, history, record_property, request):
        assert (cart, len(history), vars(self), request.node.user_properties) == ([], 1, {}, [])
        cart.append(1), history.append(1), record_property("a", 1)
        self.used = True

def test_browse(index):
    note("browse")
"""


def test_each_try_is_fresh_and_wider_fixtures_stay_up(project):
    project.write(FILE, HEAD, FIXTURES)
    ran = project.record()
    ids = ["TestShop::test_buy[history0]", "TestShop::test_buy[history1]", "test_browse"]
    assert (ran.gate["id"], scores(ran)) == (FILE, {name: [1, 1] for name in ids})
    carts = ["+cart", "-cart"] * 4
    assert tries(project) == ["+index", "+login", *carts, "-login", "browse", "browse", "-index"]


@pytest.mark.parametrize(
    ("env", "records"),
    [
        ({"NO_TEARDOWN": "cart"}, False),
        slow({"NO_TEARDOWN": "login"}, False),
        slow({"NO_TEARDOWN": "index"}, True),  # after the verdict, as for any gate
        slow({"NO_SET_UP": "cart"}, False),
        slow({"NO_SET_UP": "index"}, False),
    ],
)
def test_a_fixture_that_fails_is_never_green(project, env, records):
    project.write(FILE, HEAD, FIXTURES)
    ran = project.run("--evalgate-update", env=env)
    assert (ran.status, bool(project.baselines)) == (1, records), ran.output
    assert records or (ran.verdict, ran.says("ValueError", *env.values())) == ("invalid", True)


def test_the_nearest_marker_makes_the_gate(project):
    project.write(
        FILE,
        """
        import pytest
        pytestmark = pytest.mark.evalcase(name="rest", repeats=3)
        def test_a(): pass
        @pytest.mark.evalcase
        class TestOwn:
            def test_b(self): pass
            @pytest.mark.evalcase(repeats=1)
            def test_c(self): pass
        """,
    )
    gates = {gate["id"]: gate["runs"]["candidate"] for gate in project.record().result["gates"]}
    found = {name: [(c["id"], len(c["trials"])) for c in gates[name]["cases"]] for name in gates}
    assert found == {
        "rest": [("test_a", 3)],
        f"{FILE}::TestOwn": [("test_b", 3)],
        f"{FILE}::TestOwn::test_c": [("test_c", 1)],
    }


@pytest.mark.parametrize(
    "choice",
    [
        ["-k", "5"],
        slow([f"{GATE}[5]"]),
        slow(["--evalgate-case=5"]),
        slow([f"--evalgate-case={GATE}[5]"]),
        ["--evalgate-failed"],
        slow(["--lf"]),
    ],
    ids=str,
)
def test_a_subset_is_partial_and_leaves_the_last_result(bot, choice):
    how = {"plugins": ["cacheprovider"], "env": {"BAD": "5"}}
    bot.run("--evalgate", **how)
    last = bot.root / ".evalgate_cache" / "last-result.json"
    before, _ = last.read_bytes(), tries(bot)
    ran = bot.run("--evalgate", *choice, **how)
    assert (ran.status, ran.verdict, ran.gate["partial"]) == (1, "invalid", "cases")
    assert [n for n in tries(bot) if n != "plain"] == ["5"]
    assert (last.read_bytes(), ran.result["warnings"], ran.says("asking 5")) == (before, [], True)
    assert bot.run("--evalgate", *choice, plugins=["cacheprovider"]).status == 0


@pytest.mark.parametrize(
    "choice", [[f"{FILE}::test_browse"], slow([f"{FILE}::TestShop"]), slow(["-k", "buy"])], ids=str
)
def test_a_subset_records_nothing(project, choice):
    project.write(FILE, HEAD, FIXTURES)
    ran = project.run("--evalgate-update", *choice)
    assert (ran.status, ran.gate["partial"], project.baselines) == (1, "cases", [])
    assert (ran.says("nothing was recorded"), tries(project)) == (True, [])


@pytest.mark.slow
def test_a_marker_from_a_hook_counts_and_hides_no_subset(project):
    project.write(FILE, HEAD, BOT.format("").replace("@pytest.mark.evalcase", ""))
    hook = (
        "def pytest_collection_modifyitems(items):\n    for i in items: i.add_marker('evalcase')\n"
    )
    project.write("conftest.py", hook)
    assert (project.run("--evalgate-update", f"{GATE}[1]").status, project.baselines) == (1, [])
    assert project.record().gate["cases"] == 8


@pytest.mark.slow
def test_gates_with_none_of_the_chosen_cases(project):
    project.write(FILE, HEAD, BOT.format(""), "@pytest.mark.evalcase\ndef test_other(): pass\n")
    project.record()
    assert project.run("--evalgate", "--evalgate-case=test_other").gate["cases"] == 1
    ran = project.run("--evalgate", "--evalgate-case=test_othre")
    assert (ran.status, ran.verdict, ran.says("'test_other'")) == (1, "invalid", True)
    project.check()
    ran = project.run("--evalgate", "--evalgate-failed")
    assert (ran.status, ran.verdict, ran.says("No case was worse")) == (0, "invalid", True)


@pytest.mark.slow
def test_adding_and_shards(bot, capsys):
    from pytest_evalgate.cli import main

    assert bot.run("--evalgate-add", env={"SIZE": "9"}).status == 0
    assert set(tries(bot)) == {"8", "plain"}
    parts = [str(bot.root.parent / f"{n}.json") for n in (1, 2)]
    for n, part in enumerate(parts, 1):
        options = (f"--evalgate-shard={n}/2", f"--evalgate-json={part}")
        assert bot.run(*options, env={"SIZE": "9", "BAD": "8"}).status == 0
    capsys.readouterr()
    assert main(["merge", *parts]) == 1
    assert "REGRESSED: test_bot[8]" in capsys.readouterr().out


@pytest.mark.slow
def test_against_the_base_a_lost_marker_or_test_takes_a_reason(bot, empty_repo):  # noqa: F811
    empty_repo.start()
    assert empty_repo.check("-k", "test_bot and 3").status == 0
    assert empty_repo.check(env={"SKIP": "3"}).status == 1
    bot.write(FILE, HEAD, BOT.format("").replace("@pytest.mark.evalcase", ""))
    ran = empty_repo.check()
    assert (ran.status, ran.says(GATE, "gone")) == (1, True)


def test_pruning_keeps_a_live_baseline_alone(bot):
    assert (bot.run("--evalgate-prune", "-k", "plain").status, len(bot.baselines)) == (0, 1)
    bot.write(FILE, HEAD, PLAIN)
    assert (bot.run("--evalgate-prune").status, bot.baselines) == (0, [])


def test_xfail_and_reruns_hide_no_broken_test(bot):
    bot.write(FILE, HEAD, "pytestmark = pytest.mark.xfail(strict=True)", BOT.format(""))
    ran = bot.run("--evalgate", "--reruns=3", plugins=["rerunfailures"], env={"BAD": "5"})
    assert (ran.status, ran.gate["broken"], scores(ran)["test_bot[0]"][0]) == (
        1,
        ["test_bot[5]"],
        1,
    )
    assert (tries(bot).count("5"), "2 failed" in ran.output) == (8, True)


@pytest.mark.parametrize(
    ("source", "options", "status"),
    [
        ("def test_first(): assert False", ["-x"], 1),
        slow("import missing_module", [], 2),
        slow("import missing_module", ["--continue-on-collection-errors"], 1),
        slow("import pytest; pytest.importorskip('absent'); pytest.mark.evalcase", [], 1),
    ],
)
def test_a_run_that_is_cut_short_is_invalid(bot, source, options, status):
    bot.write("evals/test_a.py", source)
    ran = bot.run("--evalgate", *options)
    assert (ran.status, ran.verdict) == (status, "invalid")


def test_recorded_properties_are_further_metrics(project):
    test = """
    from pytest_evalgate import metric

    @metric(range=(0, None), direction="lower")
    def steps(case, output):
        return output.meta["steps"]

    @pytest.mark.evalcase(metrics=["recall", steps])
    @pytest.mark.parametrize("n", range(8))
    def test_bot(n, record_property):
        record_property("recall", 0.9 - n / 100 - 0.4 * has("WORSE", 1))
        record_property("steps", 3 + n)
    """
    project.write(FILE, HEAD, test)
    assert scores(project.record(), "steps")["test_bot[2]"] == [5, 5]
    ran = project.run("--evalgate", env={"WORSE": "1"})
    assert (ran.status, ran.metric("recall")["delta"]) == (1, pytest.approx(-0.4))


@pytest.mark.parametrize(
    ("settings", "fact"),
    [
        ("(concurrency=4)", "--evalgate-shard"),
        slow("(cases='a.jsonl')", "parametrize"),
        slow("(max_brokn=1)", "max_broken"),
        slow("(3)", "keywords"),
        slow("(metrics='recall')", "list"),
        slow("(metrics=[metrics.token_f1()])", "record_property"),
        slow("(controls=[controls.drop_contexts()])", "swap_replies"),
    ],
)
def test_a_setting_that_does_not_apply_is_refused(project, settings, fact):
    imports = "from pytest_evalgate import controls, metrics"
    project.write(FILE, HEAD, imports, BOT.format(settings))
    ran = project.run("--evalgate-update")
    assert (ran.status, tries(project)) == (1, [])
    assert ran.found("invalid", "set_up", f"{FILE}:{HEAD.count(chr(10)) + 2}", fact)


@pytest.mark.slow
def test_the_project_lends_only_the_settings_that_apply(bot):
    settings = 'concurrency = 8\ntimeout = 1\ncases = "a.jsonl"\nmax_broken = 1\n'
    bot.write("pyproject.toml", "[tool.evalgate]\n", settings)
    ran = bot.run("--evalgate", env={"BAD": "5"})
    assert (ran.status, ran.gate["broken"]) == (0, ["test_bot[5]"])


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ("[str(uuid.uuid4()) for _ in range(6)]", "parameters_moved"),
        slow("[{'at': uuid.uuid4()} for _ in range(6)]", "parameters_moved"),
        slow("[object() for _ in range(6)], ids=repr", "set_up"),
    ],
)
def test_ids_that_differ_from_run_to_run_get_the_fix(project, values, kind):
    test = f"@pytest.mark.evalcase\n@pytest.mark.parametrize('x', {values})\ndef test_x(x): pass"
    project.write(FILE, "import pytest, uuid\n", test)
    project.run("--evalgate-update")
    ran = project.check()
    assert (ran.status, ran.verdict, len(ran.findings(kind))) == (1, "invalid", 1)
    assert ran.says("from run to run", "ids=[...]")


class Sample:
    def __init__(self, expected):
        self.expected, self.check, self._made = expected, lambda: None, object()


def test_parameters_are_read_by_value_with_no_address_or_root():
    def read(value, root="/home/a"):
        return json.dumps(_guarded(value, root))

    assert read(Sample("yes")) == read(Sample("yes")) != read(Sample("no"))
    assert read(re.compile("a")) != read(re.compile("b"))
    assert read(object()) == read([object()][0]) == '"<object object>"'
    assert read(Path("/home/a/x.txt")) == read(Path("/ci/x.txt"), "/ci")
    loop = []
    loop.append(loop)
    assert read(loop) == '"<list>"'


@pytest.mark.slow
def test_no_key_reaches_a_file(project):
    key = "k3y-of-the-provider-123"
    test = """
    @pytest.mark.evalcase
    @pytest.mark.parametrize("key", [os.environ["MY_API_KEY"], "b"])
    def test_bot(key):
        print(key)
        assert key == "b" or not has("BAD", 1), key
    """
    project.write(FILE, HEAD, test)
    project.run("--evalgate-update", env={"MY_API_KEY": f"old-{key}"})
    ran = project.run("--evalgate", env={"MY_API_KEY": key, "BAD": "1"})
    assert (ran.verdict, ran.gate["edited"], ran.gate["added"]) == ("regressed", [], [])
    assert key not in json.dumps(ran.result) + repr(
        {name: data for name, data in project.files().items() if name != FILE}
    )


KINDS = """
import asyncio, unittest, pytest_asyncio
pytestmark = pytest.mark.evalcase

@pytest_asyncio.fixture
async def client():
    yield asyncio.get_running_loop()

@pytest.mark.asyncio
async def test_asyncio(client):
    assert (client, answer(0)) == (asyncio.get_running_loop(), "right")

@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_anyio(anyio_backend):
    assert answer(0) == "right"

def test_parts(subtests):
    with subtests.test("part"):
        assert answer(0) == "right"

class TestOld(unittest.TestCase):
    def setUp(self):
        self.reply = answer(0)
    def test_sync(self):
        self.assertEqual(self.reply, "right")
    def test_parts(self):
        with self.subTest(part=1):
            self.assertEqual(self.reply, "right")

class TestOldAsync(unittest.IsolatedAsyncioTestCase):
    async def test_async(self):
        self.assertEqual(answer(0), "right")
"""
KINDS_NEED = ["asyncio", "anyio", "unittest", "subtests"]


@pytest.mark.slow
@pytest.mark.skipif(pytest.version_tuple < (9,), reason="subtests came with pytest 9")
@pytest.mark.parametrize("workers", [[], ["-pxdist", "-n2"]], ids=["alone", "xdist"])
def test_every_kind_of_test(project, workers):
    project.write(FILE, HEAD, KINDS)
    project.write("evals/test_more.py", HEAD, BOT.format(""), PLAIN)
    project.write(
        "pyproject.toml",
        '[tool.pytest.ini_options]\nasyncio_default_fixture_loop_scope = "function"\n',
    )
    assert project.run("--evalgate-update", plugins=KINDS_NEED).status == 0
    options = ("--evalgate", "--junitxml=junit.xml", *workers)
    ran = project.run(*options, plugins=KINDS_NEED, env={"BAD": "0"}, process=bool(workers))
    kinds, more = sorted(ran.result["gates"], key=lambda gate: gate["id"])
    assert (ran.status, more["broken"], kinds["cases"]) == (1, ["test_bot[0]"], 7)
    assert (kinds["metrics"][0]["baseline_mean"], kinds["metrics"][0]["current_mean"]) == (1, 0)
    junit = ElementTree.parse(project.root / "junit.xml")
    counts = [len(list(junit.iter(tag))) for tag in ("testcase", "failure")]
    assert counts == [(1 + 7) + (1 + 8) + 1, (1 + 7) + (1 + 1)]


@pytest.mark.slow
def test_a_crashed_worker_is_invalid(bot):
    ran = bot.run("--evalgate", "-pxdist", "-n1", env={"CRASH": "3"}, process=True)
    assert (ran.status, ran.verdict, ran.gate["id"]) == (1, "invalid", GATE)


@pytest.mark.slow
def test_pdb_stops_in_the_test(bot):
    debugger = """
    import pdb

    class Peek(pdb.Pdb):
        def interaction(self, frame, raised):
            stack, at = self.get_stack(frame, getattr(raised, "__traceback__", raised))
            print("stopped in", stack[at][0].f_code.co_name, stack[at][0].f_locals.get("n"))
    """
    bot.write("peek.py", debugger)
    options = ("--evalgate-case=5", "--pdb", "--pdbcls=peek:Peek")
    ran = bot.run(*options, env={"BAD": "5"}, process=True)
    assert (ran.status, re.findall("stopped in (.*)", ran.output)) == (1, ["test_bot 5"])


ASKS = """
import json, urllib3

@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"

@pytest.fixture(scope="module")
async def pool(anyio_backend):
    yield urllib3.PoolManager()

@pytest.mark.anyio
@pytest.mark.evalcase(replay=True, controls=[controls.swap_replies()])
@pytest.mark.parametrize("n", range(8))
async def test_bot(pool, n):
    body = {"model": "m", "messages": [{"role": "user", "content": f"question {n}"}]}
    reply = pool.request("POST", os.environ["MODEL_URL"] + "/v1/chat/completions", json=body)
    assert reply.json()["choices"][0]["message"]["content"] == f"answer{n}"
"""


@pytest.mark.slow
def test_model_calls_are_replayed_and_a_control_reaches_them(project):
    project.write(FILE, "import os, pytest\nfrom pytest_evalgate import controls\n", ASKS)
    with Provider(knowing()) as provider:
        how = {"plugins": ["anyio"], "env": {"MODEL_URL": provider.url}}
        assert project.run("--evalgate-update", **how).status == 0
        paid = len(provider.requests)
        ran = project.run("--evalgate", "-v", **how)
        assert (paid, len(provider.requests)) == (16, 16)
    assert (ran.status, ran.control["outcome"]) == (0, "detected")
    assert set(outcomes(ran).values()) == {"PASSED"}


@pytest.mark.slow
@pytest.mark.parametrize(("change", "status"), [("", 0), ("tools", 1), ("sloppy", 1)])
def test_the_example_agent(project, change, status):
    for path in (*ROOT.glob("examples/agent/*.py"), *ROOT.glob("baselines/examples-agent-*")):
        project.write(path.relative_to(ROOT), path.read_text("utf-8"))
    project.write("pyproject.toml", '[tool.pytest.ini_options]\npythonpath = ["."]\n')
    ran = project.run("--evalgate", env={"AGENT_CHANGE": change, "AGENT_SEED": "1"})
    assert (ran.status, ran.verdict == "invalid", ran.gate["edited"]) == (status, False, [])
    assert change != "tools" or ran.gate["broken"] == ["test_refunds[cross]", "test_refunds[plain]"]
