"""Each importer, on tiny files in its tool's layout."""

import json
import struct
import zipfile
import zlib
from pathlib import Path

import pytest
import zstandard

from pytest_evalgate import InputError, compare_runs
from pytest_evalgate.compare.sources import read_scores

CRASH, JUDGE_DOWN = "crash", "judge down"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(data, name="r.json"):
    Path(name).write_text(json.dumps(data), encoding="utf-8")
    return name


# Each tool takes rows of (name or None, question, score or fault), and has one metric, "ok".


def promptfoo(rows, provider="p", column=0):
    def row(name, question, score):
        check = {"pass": score == 1, "reason": "why", "assertion": {"metric": "ok"}}
        check["metadata"] = {"graderError": score == JUDGE_DOWN}
        value = 0 if isinstance(score, str) else score
        graded = {
            "gradingResult": {"componentResults": [check]},
            "namedScores": {"ok": value},
            "response": {"output": f"said {score}"},
        }
        return {
            "promptIdx": column,
            "provider": {"id": provider, "label": ""},
            "prompt": {"label": "{{q}}"},
            "testCase": {"description": name, "vars": {"q": question}},
            "success": score == 1,
            "score": value,
            "failureReason": {1: 0, CRASH: 2}.get(score, 1),
            "error": None if score == 1 else "boom",
        } | ({} if score == CRASH else graded)

    return {"results": {"results": [row(*given) for given in rows], "stats": {}}}


def inspect(rows, **header):
    def sample(number, name, question, score):
        value = {1: "C", 0: "I", JUDGE_DOWN: float("nan")}.get(score, score)
        message = {"id": f"random{number}", "role": "user", "content": question}
        outcome = {
            "scores": {"ok": {"value": value, "explanation": "why"}},
            "output": {"choices": [{"message": {"content": f"said {score}"}}]},
        }
        failure = {"error": {"message": "boom"}}
        return {"id": name or number, "input": [message]} | (failure if score == CRASH else outcome)

    samples = [sample(number, *row) for number, row in enumerate(rows, 1)]
    about = {"task": "t", "dataset": {"samples": len(rows)}}
    return {"status": "success", "eval": about, "samples": samples} | header


def deepeval(rows, passes=1):
    def case(number, name, question, score):
        outcome = {"score": score, "success": score == passes, "reason": "why"}
        metric = {"error": "429", "success": False} if score == JUDGE_DOWN else outcome
        return {
            "name": name or f"test_case_{number}",
            "input": question,
            "actualOutput": f"said {score}",
            "metricsData": [{"name": "OK", "threshold": 0.5} | metric],
        }

    return {"testCases": [case(n, *row) for n, row in enumerate(rows)], "metricsScores": []}


def pydantic_evals(rows):
    report, source = {"cases": [], "failures": []}, {"name": "Judge", "arguments": None}
    for number, (name, question, score) in enumerate(rows, 1):
        case = {"name": f"{name} [1/1]", "source_case_name": name} if name else {}
        case = {"name": f"Case {number}", "inputs": question} | case
        if score == CRASH:
            report["failures"].append(case | {"error_message": "boom"})
            continue
        case |= {"output": f"said {score}", "scores": {}, "assertions": {}}
        if score == JUDGE_DOWN:
            case["evaluator_failures"] = [
                {"name": "Judge", "error_message": "429", "source": source}
            ]
        else:
            case["assertions"]["ok"] = {"value": score == 1, "reason": "why", "source": source}
        report["cases"].append(case)
    return report


def rows(*scores, named=True):
    return [(f"q{n}" if named else None, f"ask {n}", score) for n, score in enumerate(scores)]


def gate(before, after, **options):
    files = {"baseline": saved(before, "a.json"), "current": saved(after, "b.json")}
    return compare_runs(**files, **options)


HEALTHY = (1, 1, 1, 1, 1, 1, 1, 0)
every_tool = pytest.mark.parametrize("tool", [promptfoo, inspect, deepeval, pydantic_evals])


@every_tool
def test_a_drop_shows_its_question_answers_and_reason(tool):
    result = gate(tool(rows(*HEALTHY)), tool(rows(0, 0, 0, 0, 0, 0, 1, 0)), metrics=["OK"])
    found, worst = result.metric("ok"), result.worst[0]
    assert (result.verdict, found.baseline_mean, found.current_mean) == ("regressed", 7 / 8, 1 / 8)
    shown = (worst.id, worst.question, worst.text_before, worst.text_after, worst.reason)
    assert shown == ("q0", "ask 0", "said 1", "said 0", "why")


@every_tool
@pytest.mark.parametrize("named", [True, False])
def test_cases_never_pair_by_position(tool, named):
    cases = rows(1, 1, 1, 1, 0, 0, 0, 0, named=named)
    found = gate(tool(cases), tool(cases[::-1])).metric("ok")
    assert (found.n, found.worse, found.better) == (8, 0, 0)


@every_tool
def test_a_shared_name_is_a_repeat_only_with_the_same_input(tool):
    data = tool([("a", "x", 1), ("a", "x", 0), ("b", "y", 1), ("b", "z", 0)])
    cases = read_scores(saved(data), [], "current").run.cases
    assert {case.id: len(case.trials) for case in cases} == {"a": 2, "b: y": 1, "b: z": 1}


@pytest.mark.parametrize("tool", [promptfoo, inspect, pydantic_evals])
def test_a_crash_scores_worst_and_an_outage_is_invalid(tool):
    result = gate(tool(rows(*HEALTHY)), tool(rows(*HEALTHY[:7], CRASH)))
    assert (result.verdict, result.metric("ok").current_mean) == ("pass", 7 / 8)
    assert any("Here an error scores worst" in finding.text for finding in result.findings)
    for picked in (None, ["ok"]):
        assert (
            gate(tool(rows(*HEALTHY)), tool(rows(*[CRASH] * 8)), metrics=picked).verdict
            == "invalid"
        )


@every_tool
def test_a_failing_judge_is_invalid_not_regressed(tool):
    result = gate(tool(rows(*HEALTHY)), tool(rows(*[JUDGE_DOWN] * 6, 1, 0)))
    assert (result.verdict, result.metric("ok").errors) == ("invalid", 6)


@every_tool
def test_an_empty_or_altered_file_is_bad_input(tool):
    with pytest.raises(InputError, match=r"^r.json: .* has no (cases|samples)"):
        read_scores(saved(tool([])), [], "current")
    text = json.dumps(tool(rows(1)))
    for field in ("testCase", "id", "name", "inputs"):
        text = text.replace(f'"{field}"', f'"other {field}"')
    with pytest.raises(InputError, match=r"^r.json: .*layout is unknown \(no field"):
        read_scores(saved(json.loads(text)), [], "current")


def test_promptfoo_with_several_systems_asks_which():
    data = promptfoo(rows(*HEALTHY), "big")
    data["results"]["results"] += promptfoo(rows(*[0] * 8), "small", 1)["results"]["results"]
    saved(data)
    with pytest.raises(InputError, match=r"#1 is big with .*#2 is small with .*as in r.json#1"):
        compare_runs(baseline="r.json", current="r.json")
    with pytest.raises(InputError, match="there is no #3"):
        compare_runs(baseline="r.json#1", current="r.json#3")
    assert compare_runs(baseline="r.json#1", current="r.json#small").verdict == "regressed"


def test_deepeval_shows_a_direction_by_its_threshold():
    clean, toxic = rows(0, 0, 0, 0, 0, 0, 0, 1), rows(*HEALTHY)
    latest = {"testRunData": deepeval(toxic, passes=0)}
    assert gate(deepeval(clean, passes=0), latest).verdict == "regressed"
    with pytest.raises(InputError, match="one version of the tool"):
        gate(deepeval(clean, passes=1), latest)


def test_inspect_values():
    value = {"grade": "P", "word": "Yes", "digits": "0.25", "topic": "maths"}
    data = inspect(rows(1))
    data["samples"][0]["scores"]["ok"]["value"] = value
    source = read_scores(saved(data), [], "current")
    assert source.run.cases[0].trials[0].scores == {
        "ok.grade": 0.5,
        "ok.word": 1,
        "ok.digits": 0.25,
    }
    assert source.ignored == ["ok.topic"]


def test_inspect_logs_that_are_unfinished_or_reduced_otherwise():
    before = inspect(rows(*HEALTHY))
    assert "status cancelled" in gate(before, before | {"status": "cancelled"}).headline
    score = {"name": "ok", "scorer": "ok", "metrics": {"accuracy": {"value": 1.0}}}
    (warning,) = gate(before, before | {"results": {"scores": [score]}}).warnings
    assert "Inspect reports 1.000 for ok, not 0.875" in warning


def write_eval(log, zstd):
    members = {f"samples/{s['id']}_epoch_1.json": s for s in log.pop("samples")}
    with zipfile.ZipFile("r.eval", "w") as archive:
        for name, value in (members | {"header.json": log}).items():
            data = json.dumps(value).encode()
            if not zstd:
                archive.writestr(name, data, zipfile.ZIP_DEFLATED)
                continue
            member = zipfile.ZipInfo(name)
            member.extra = struct.pack("<HH", 0xCAFE, 0)
            archive.writestr(member, zstandard.compress(data[:9]) + zstandard.compress(data[9:]))
            member.compress_type, member.file_size, member.CRC = 93, len(data), zlib.crc32(data)
    return Path("r.eval")


@pytest.mark.parametrize("zstd", [False, True])
def test_an_eval_archive_reads_as_its_json_and_damage_is_noticed(zstd):
    as_json = read_scores(saved(inspect(rows(*HEALTHY))), [], "current")
    path = write_eval(inspect(rows(*HEALTHY)), zstd)
    assert read_scores(path, [], "current").run == as_json.run
    whole = path.read_bytes()
    for damaged in (whole[:200], whole[:90] + b"????" + whole[94:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"^r.eval: the archive can't be read"):
            read_scores(path, [], "current")


def test_ragas_pairs_on_the_input_and_a_blank_is_a_failed_metric():
    def ragas(name, scores):
        lines = [f"ask {n},,fine,{score},0.{n}" for n, score in scores]
        header = (
            "user_input,retrieved_contexts,response,faithfulness,noise_sensitivity(mode=relevant)"
        )
        Path(name).write_text("\n".join([header, *lines]))
        return name

    before = ragas("a.csv", enumerate(HEALTHY))
    result = compare_runs(baseline=before, current=ragas("b.csv", [*enumerate(HEALTHY)][::-1]))
    read = [(found.direction, found.worse) for found in result.metrics]
    assert (result.verdict, read) == ("pass", [("higher", 0), ("lower", 0)])
    result = compare_runs(baseline=before, current=ragas("b.csv", enumerate([""] * 8)))
    assert (result.verdict, result.metric("faithfulness").errors) == ("invalid", 8)


@pytest.mark.parametrize(
    ("pattern", "correctness"),
    [
        ("promptfoo/{}.json", "correct"),
        ("inspect/{}.json", "includes"),
        ("inspect/{}.eval", "includes"),
        ("deepeval/{}.json", "correct"),
        ("pydantic-evals/{}.json", "correct"),
        *((f"ragas/experiment-{{}}.{kind}", "correct") for kind in ("csv", "jsonl")),
        *((f"ragas/evaluate-{{}}.{kind}", "string_present") for kind in ("csv", "jsonl")),
    ],
)
def test_real_files_give_the_means_that_the_tool_reported(public_data, pattern, correctness):
    before, after = (public_data("peer-results") / pattern.format(n) for n in ("before", "after"))
    result = compare_runs(baseline=before, current=after)
    correct, brevity = result.metric(correctness), result.metric("brevity")
    means = [correct.baseline_mean, correct.current_mean, brevity.current_mean]
    assert means == pytest.approx([11 / 12, 4 / 12, 77 / 144])
    assert (result.verdict, correct.worse, brevity.worse) == ("regressed", 7, 2)
    assert "score_file" not in [finding.kind for finding in result.findings]
    assert ("It is Tokyo.", "It is Osaka.") in [(c.text_before, c.text_after) for c in result.worst]


@pytest.mark.parametrize(
    ("kind", "reason", "verdict"),
    [
        ("context-faithfulness", "API error: 429 Too Many Requests", "invalid"),
        ("factuality", "API call error: fetch failed", "invalid"),
        ("similar", "No embedding", "invalid"),
        ("answer-relevance", "No output", "invalid"),
        ("model-graded-closedqa", "Rate limit exceeded: try later", "invalid"),
        ("moderation", "Moderation API error: 500", "invalid"),
        ("context-faithfulness", "Faithfulness 0.00 is < 0.5", "regressed"),
        ("llm-rubric", "Factual error: it names the wrong city", "regressed"),
        ("llm-rubric", "No output was given that answers the question", "regressed"),
        ("javascript", "API error: is what the app replied", "regressed"),
    ],
)
def test_a_promptfoo_grader_s_outage_that_is_not_marked(kind, reason, verdict):
    after = promptfoo(rows(*[0] * 6, 1, 0))
    for row in after["results"]["results"][:6]:
        (check,) = row["gradingResult"]["componentResults"]
        check["reason"], check["assertion"]["type"] = reason, kind
    assert gate(promptfoo(rows(*HEALTHY)), after).verdict == verdict


def with_image(sample, n):
    parts = [
        {"type": "text", "text": "What is it?"},
        {"type": "image", "image": f"attachment://{n}"},
    ]
    sample["input"][0]["content"] = parts


def shuffled_choices(sample, n):
    choices = [f"right {n}", "wrong"][:: 1 if sample["id"] % 2 else -1]
    sample |= {"choices": choices, "target": "AB"[choices.index(f"right {n}")]}


@pytest.mark.parametrize(
    ("tool", "tell"),
    [
        (inspect, with_image),
        (inspect, shuffled_choices),
        (inspect, lambda sample, n: sample.update(target=f"t{n}")),
        (inspect, lambda sample, n: sample.update(files=[f"{n}.txt"])),
        (deepeval, lambda case, n: case.update(expectedOutput=f"t{n}")),
        (pydantic_evals, lambda case, n: case.update(expected_output=n)),
        (promptfoo, lambda row, n: row["testCase"].update({"assert": [{"value": n}]})),
    ],
)
def test_cases_that_share_a_question_stay_apart_in_any_order(tool, tell):
    def result(numbered):
        data = tool([(None, "What is it?", score) for _, score in numbered])
        made = next(
            data[key] for key in ("samples", "testCases", "cases", "results") if key in data
        )
        for (n, _), one in zip(
            numbered, made["results"] if tool is promptfoo else made, strict=True
        ):
            tell(one, n)
        return data

    found = gate(result([*enumerate(HEALTHY)]), result([*enumerate([0] * 6 + [1, 0])][::-1]))
    ok = found.metric("ok")
    assert (found.verdict, ok.n, ok.worse, ok.better) == ("regressed", 8, 6, 0)


def test_inspect_s_samples_are_never_repeats_but_their_epochs_are():
    data = inspect([(None, "Tell a joke.", 1)] * 3)
    data["samples"] *= 2
    source = read_scores(saved(data), [], "current")
    assert [len(case.trials) for case in source.run.cases] == [2, 2, 2]
    assert [finding.level for finding in source.findings] == ["warning"]


def test_a_case_still_pairs_when_it_gains_a_namesake():
    found = gate(inspect(rows(*HEALTHY, named=False)), inspect(rows(*HEALTHY, 0, named=False)))
    after = inspect([*rows(*HEALTHY, named=False), (None, "ask 0", 0)])
    after["samples"][-1]["target"] = "another"
    twinned = gate(inspect(rows(*HEALTHY, named=False)), after)
    assert [(r.metric("ok").n, r.metric("ok").worse) for r in (found, twinned)] == [(8, 0)] * 2


def test_deepeval_s_link_says_where_the_results_are():
    with pytest.raises(InputError, match=r"only a link .* \.latest_run_full\.json"):
        read_scores(saved({"testRunLink": "https://example.invalid/run"}), [], "current")


@pytest.mark.parametrize(
    "header", ["question,answer,contexts,ground_truth", "user_input,response,contexts,reference"]
)
def test_ragas_under_its_old_and_new_names_with_a_shared_question(header):
    def ragas(name, scores):
        lines = [f"ask {n // 2},{n},[],{n},{score}" for n, score in scores]
        Path(name).write_text("\n".join([f"{header},faithfulness", *lines]))
        return name

    after = ragas("b.csv", [*enumerate([0] * 6 + [1, 0])][::-1])
    result = compare_runs(baseline=ragas("a.csv", enumerate(HEALTHY)), current=after)
    (found,) = result.metrics
    assert (result.verdict, found.name, found.n, found.worse) == ("regressed", "faithfulness", 8, 6)
