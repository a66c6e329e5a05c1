import pytest

from pytest_evalgate import Output
from pytest_evalgate.diagnose.attribution import case_label, unsupported_sentences
from pytest_evalgate.records.runs import CaseRun, Trial
from tests.diagnose.built import INVENTED, POLICY, answered, diagnosed, reviewed, said, strict_judge

OTHER = "Gift cards never expire and can be topped up."
CHINESE = "退款会在九个工作日内退回原支付账户。"


def label(text, contexts=(POLICY,), refused=False, ranks=None, **case):
    trial = Trial(output=Output(text, contexts=contexts), refused=refused, ranks=ranks)
    return case_label(CaseRun(id="q", trials=[trial], **{"calls_for_answer": True} | case))


@pytest.mark.parametrize(
    ("text", "context", "expected"),
    [
        ("Yes! REFUNDS take “nine” working days.", POLICY, "OK"),
        ("Nine days", "It takes nine days.", "OK"),
        (f"{POLICY} {INVENTED}", POLICY, "HALLUCINATION"),
        (f"Here are the main points: \n- {POLICY} Anything else worth asking about?", POLICY, "OK"),
        ("退款九个工作日内退回。", CHINESE, "OK"),
        ("退款九个工作日内退回。我们还会赠送一台咖啡机。", CHINESE, "HALLUCINATION"),
        ("Yes.", POLICY, "UNKNOWN"),
        ("unknown", POLICY, "UNKNOWN"),
        (CHINESE, POLICY, "UNKNOWN"),
        (POLICY, CHINESE, "UNKNOWN"),
        (f"{POLICY} \ud83d", POLICY, "OK"),
        (None, POLICY, "UNKNOWN"),
    ],
    ids=ascii,
)
def test_overlap(text, context, expected):
    assert label(text, [context]) == expected


def test_the_chinese_threshold_is_reached_at_seven_bigrams_of_twenty():
    sentence = "".join(map(chr, range(0x4E00, 0x4E00 + 21)))
    assert [label(sentence, [sentence[:n]]) for n in (7, 8)] == ["HALLUCINATION", "OK"]


@pytest.mark.parametrize("gold", [{"evidence": [POLICY]}, {"expected": [POLICY]}])
def test_the_earliest_stage_is_blamed(gold):
    assert label("I don't know.", [OTHER], refused=True, **gold) == "RETRIEVAL_MISS"
    assert label(INVENTED, [OTHER], **gold) == "RETRIEVAL_MISS"
    assert label("I don't know.", refused=True, **gold) == "REFUSAL"
    assert label(INVENTED, **gold) == "HALLUCINATION"


def test_what_counts_as_a_miss():
    assert label(POLICY, [" "]) == label(POLICY, ranks={}) == "RETRIEVAL_MISS"
    assert label(POLICY, [POLICY.upper()], evidence=[f"{OTHER} {POLICY}"]) == "OK"
    assert label(POLICY, evidence=[OTHER], expected=["nine working days"]) == "OK"
    assert label(POLICY, expected=["yes"]) == "OK"
    assert label(INVENTED, [], calls_for_answer=False) == "HALLUCINATION"
    assert label(INVENTED, None) == "UNKNOWN"


def test_one_bad_repeat_labels_the_case():
    trials = [Trial(output=Output(t, contexts=[POLICY])) for t in (POLICY, f"{POLICY} {INVENTED}")]
    case = CaseRun(id="q", trials=[Trial(error="down"), *trials])
    assert (case_label(case), unsupported_sentences(case)) == ("HALLUCINATION", [INVENTED])


def flagged_gate(**settings):
    """Eight answers get worse: the first is invented, and seven are paraphrases."""
    texts = [INVENTED, *(f"Expect money back within {i + 9} weekdays." for i in range(7))]
    return diagnosed(answered([POLICY] * 12), answered([*texts, *[POLICY] * 4]), **settings)


def test_it_can_be_switched_off():
    assert flagged_gate(attribution=False).diagnosis is None


def test_the_judge_sees_only_flagged_cases_and_both_counts_show(tmp_path):
    asked = []

    def judge(messages, schema):
        asked.append(messages)
        return strict_judge(messages, schema)

    gate = flagged_gate()
    after = reviewed(gate, tmp_path, judge=judge)
    assert len(asked) == 8
    assert "flagged 8 answers as unsupported. The judge confirmed 1 and overturned 7" in said(after)
    assert after.diagnosis.attribution.labels == gate.diagnosis.attribution.labels
    assert (after.verdict, after.reasons) == (gate.verdict, gate.reasons)


def test_a_failed_call_leaves_its_case_unreviewed(tmp_path):
    def judge(messages, schema):
        return "no JSON" if INVENTED in str(messages) else strict_judge(messages, schema)

    after = reviewed(flagged_gate(), tmp_path, judge=judge)
    assert "confirmed 0 and overturned 7, with 1 unreviewed" in said(after)


def test_a_spent_budget_leaves_the_rest_unreviewed(tmp_path):
    after = reviewed(flagged_gate(), tmp_path, judge=strict_judge, budget={"calls": 3})
    assert "with 5 unreviewed" in said(after)


def test_no_judge_is_needed_where_nothing_is_flagged(tmp_path):
    gate = diagnosed(None, answered([POLICY] * 6))
    assert reviewed(gate, tmp_path) is gate
