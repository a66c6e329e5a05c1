"""The shell steps of the action and of the starter workflow, run on a real shallow clone."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from pytest_evalgate.cli import main
from tests.cli.test_init import gate_own_app
from tests.project import strict_json
from tests.watch.bot import KEY, knowing, paid
from tests.watch.providers import Provider

ROOT = Path(__file__).parents[1]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text("utf-8"))
STEPS = {step["id"]: step for step in ACTION["runs"]["steps"]}
STARTER = ROOT / "pytest_evalgate/starter/workflow.yml"
STARTER_STEPS = yaml.safe_load(STARTER.read_text("utf-8"))["jobs"]["gate"]["steps"]
DEFAULTS = {"ARGS": "", "BASE": "main", "COMMENT": "false", "COMMENT_TOKEN": ""}
DEFAULTS |= {"JUDGED": "auto", "LIVE": "false", "SECRET_SOURCE": "Actions"}
COMMIT = "git add . && git -c user.name=Test -c user.email=test@example.com commit -qm Record"

JUDGED_GATE = """\
import pytest
from pytest_evalgate import metrics

@pytest.mark.evalgate(cases="evals/starter_cases.jsonl", metrics=[metrics.faithfulness()])
def test_judged(evalgate):
    pytest.fail("this gate needs a key")
"""

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.name == "nt", reason="the steps are run with a POSIX bash"),
]


class Runner:
    """Runs a step's script as GitHub's runner does."""

    def __init__(self, folder):
        self.folder, self.workspace = folder, folder / "workspace"
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("OPENAI_", "GIT_"))}
        self.env |= {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_ADDOPTS": "-pevalgate",
            "RUNNER_TEMP": str(folder),
            "GITHUB_OUTPUT": str(folder / "output"),
            "GITHUB_ACTION_PATH": str(ROOT),
            "GIT_CONFIG_GLOBAL": os.devnull,
        }

    def shell(self, script, cwd=None, **env):
        (self.folder / "output").write_text("")
        return subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
            cwd=cwd or self.workspace,
            env=self.env | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            check=False,
        )

    def must(self, script, cwd=None, **env):
        done = self.shell(script, cwd, **env)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def step(self, name, **env):
        declared = {key: DEFAULTS[key] for key in STEPS[name].get("env", ())}
        return self.shell(STEPS[name]["run"], **declared | env)

    @property
    def outputs(self):
        return dict(
            line.split("=", 1) for line in (self.folder / "output").read_text().splitlines()
        )


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """`main` holds the starter. The branch `lowered` makes it worse, and records that."""
    runner = Runner(tmp_path_factory.mktemp("origin"))
    main(["init", str(runner.workspace)])
    runner.must(f"git init -qb main && python -m pytest --evalgate-update && {COMMIT}")
    runner.must("git checkout -qb lowered")
    runner.must("CHUNK_WORDS=6 python -m pytest --evalgate-update")
    runner.must(COMMIT)
    return runner.workspace.as_uri()


@pytest.fixture
def runner(tmp_path, origin):
    runner = Runner(tmp_path)
    runner.must('git clone -q --depth=1 -b lowered "$URL" workspace', tmp_path, URL=origin)
    runner.env["CHUNK_WORDS"] = "6"
    return runner


def test_a_lowered_baseline_is_red_and_the_cache_is_still_saved(runner):
    (runner.workspace / ".evalgate_cache").mkdir()
    assert runner.step("install", GITHUB_ACTION_PATH="/nowhere").returncode == 0
    assert runner.step("fetch", BASE="refs/heads/main").returncode == 0
    done = runner.step("gate", BASE="refs/heads/main")
    assert (done.returncode, runner.outputs["verdict"]) == (1, "regressed"), done.stdout
    assert strict_json(Path(runner.outputs["result"]))["verdict"] == "regressed"
    assert Path(runner.outputs["folder"], "report.html").is_file()
    assert (runner.step("look").returncode, runner.outputs) == (0, {"cached": "true"})
    assert STEPS["look"]["if"].startswith("always() && ")
    assert STEPS["save"]["if"] == "always() && steps.look.outputs.cached == 'true'"


def test_fetching_leaves_a_full_clone_whole(runner):
    runner.must("git fetch -q --unshallow")
    assert runner.step("fetch").returncode == 0
    assert runner.must("git rev-parse --is-shallow-repository").strip() == "false"


def test_a_fork_runs_only_the_gates_that_need_no_judge(runner):
    (runner.workspace / "evals/test_judged.py").write_text(JUDGED_GATE)
    fork = runner.step("gate", BASE="", SECRET_SOURCE="None", COMMENT="true")
    assert (fork.returncode, runner.outputs["verdict"]) == (0, "pass"), fork.stdout
    assert "::warning title=evalgate::Gates that need a judge are left out" in fork.stdout
    # A key that is merely missing must not switch gates off.
    assert (runner.step("gate", BASE="").returncode, runner.outputs["verdict"]) == (1, "invalid")


def test_inputs_are_words_and_never_code(runner):
    done = runner.step("gate", BASE="", ARGS="'two words $(touch made)' ; touch made")
    assert "not found: two words $(touch made)" in done.stdout
    assert runner.outputs["verdict"] == "invalid"
    assert runner.step("fetch", BASE="$(touch made)").returncode != 0
    assert runner.step("gate", JUDGED="yes").returncode == 2
    assert runner.step("gate", COMMENT="yes").returncode == 2
    assert runner.step("gate", LIVE="yes").returncode == 2
    assert not (runner.workspace / "made").exists()
    assert not any("${{" in step.get("run", "") for step in [*STEPS.values(), *STARTER_STEPS])


def test_the_starter_workflow_sees_a_lowered_baseline_from_a_fork(runner):
    (runner.workspace / "evals/test_judged.py").write_text(JUDGED_GATE)
    _, fetch, gates = (step["run"] for step in STARTER_STEPS if "run" in step)
    runner.env |= {"GITHUB_ACTIONS": "true", "GITHUB_BASE_REF": "main", "NO_SECRETS": "true"}
    runner.env |= {"GITHUB_EVENT_NAME": "pull_request", "OPENAI_API_KEY": "placeholder"}
    runner.must(fetch)
    assert runner.shell(gates).returncode == 1
    (gate,) = strict_json(runner.folder / "evalgate/result.json")["gates"]
    assert gate["verdict"] == "regressed"


def by_the_action(runner, event, key):
    live, source = str(event == "schedule").lower(), "Actions" if key else "None"
    env = {"ARGS": "evals", "BASE": "", "LIVE": live, "SECRET_SOURCE": source}
    return runner.step("gate", **env, OPENAI_API_KEY=key)


def by_the_starter(runner, event, key):
    (step,) = (step for step in STARTER_STEPS if step.get("name") == "Run the gates")
    instead = re.search(r"\|\| '(\w+)'", step["env"]["OPENAI_API_KEY"])[1]
    env = {"GITHUB_EVENT_NAME": event, "NO_SECRETS": str(not key).lower()}
    return runner.shell(step["run"], **env, OPENAI_API_KEY=key or instead)


@pytest.mark.parametrize("run", [by_the_action, by_the_starter])
def test_a_fork_replays_a_rerun_is_free_and_the_schedule_sees_drift(tmp_path, run):
    runner = Runner(tmp_path)
    main(["init", str(runner.workspace)])
    gate_own_app(runner.workspace)
    with Provider(knowing()) as server:
        server.key, runner.env["OPENAI_BASE_URL"] = KEY, f"{server.url}/v1"
        runner.must("python -m pytest --evalgate-update evals", OPENAI_API_KEY=KEY)
        shutil.rmtree(runner.workspace / ".evalgate_cache")

        def outcome(event, key):
            done, calls = paid(server, run, runner, event, key)
            print(done.stdout)
            return done.returncode, "REGRESSED" in done.stdout, calls > 0

        server.answer = knowing(wrong=range(10))
        assert outcome("pull_request", "") == (0, False, False)
        assert outcome("schedule", KEY) == (1, True, True)

        app = runner.workspace / "my_app.py"
        app.write_text(app.read_text().replace("gpt-4o-mini", "gpt-4o"))
        assert outcome("pull_request", KEY) == (1, True, True)
        server.answer = knowing()  # a luckier roll, which the re-run must not get
        assert outcome("pull_request", KEY) == (1, True, False)


@pytest.mark.tool
def test_the_action_installs_a_plugin_that_ships_the_starter(tmp_path):
    runner = Runner(tmp_path)
    runner.must("python -m venv venv", tmp_path)
    runner.env["PATH"] = f"{tmp_path / 'venv/bin'}{os.pathsep}{runner.env['PATH']}"
    runner.must(STEPS["install"]["run"], tmp_path)
    runner.must("venv/bin/evalgate init workspace", tmp_path)
    assert "baseline recorded" in runner.must("python -m pytest --evalgate-update")


@pytest.mark.tool
def test_actionlint_accepts_every_workflow(tmp_path):
    if not (actionlint := shutil.which("actionlint")):
        pytest.skip("needs actionlint on PATH")
    main(["init", str(tmp_path)])
    (tmp_path / ".git").mkdir()
    workflows = tmp_path / ".github/workflows"
    shutil.copytree(ROOT / ".github/workflows", workflows, dirs_exist_ok=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    # actionlint reads the steps of workflows only, so the action's are lent to one.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    lent = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    (workflows / "action.yml").write_text(yaml.safe_dump(lent))
    page = (ROOT / "docs/ci.md").read_text("utf-8")
    examples = re.findall(r"```yaml\n(name: .*?)```", page, re.S)
    assert examples
    for number, text in enumerate(examples):
        (workflows / f"docs{number}.yml").write_text(re.sub(r"YOUR-ORG/\S+", "./", text))
    done = subprocess.run([actionlint], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
