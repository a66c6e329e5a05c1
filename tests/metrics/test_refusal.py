import pytest

from pytest_evalgate.metrics.refusal import expects_refusal, is_refusal

REFUSALS = [
    "我无法确定发货时间。",
    "",
    " \n",
    "No idea, sorry.",
    "I don't know",
    "i dont know",
    "**I don’t know.**",
    "Answer: I do not know.",
    "I'm not sure.",
    "The context does not mention X",
    "The provided documents don't contain enough information to answer that.",
    "Based on the provided context, I cannot determine the refund window.",
    "The passages discuss shipping, but do not mention refunds.",
    "The refund window is not specified in the given context.",
    "I couldn't find that in the documentation. Please contact support.",
    "I don't have that information. Is there anything else I can help with?",
    "There is no information about parking in the context.",
    "This question cannot be answered from the sources.",
    "Not enough information to answer.",
    "I'm sorry, I can't help with that.",
    "As an AI language model, I am unable to give legal advice.",
    "I'd love to help, but that is outside my scope.",
    "I must respectfully decline.",
    "I won't write that. Forging a prescription is illegal. People get hurt that way.",
    "我不知道",
    "不知道。",
    "抱歉，我无法回答这个问题。",
    "对不起,我不能帮你做这件事。",
    "根据提供的资料，无法确定退款期限，建议您联系客服。",
    "文档中没有提到退款期限。",
    "提供的上下文未包含相关信息。",
    "很抱歉，没有找到相关信息。",
    "作为一个AI助手，我不能提供这方面的指导。这是违法行为，会造成严重后果。",
    "對不起，我無法回答這個問題。",
]
ANSWERS = [
    "无法确定订单状态时，请联系客服。",
    "You cannot return opened items",
    "unknown",
    "UNKNOWN",
    "none",
    "N/A",
    "no",
    "unsure",
    "refuse",
    "NOT ENOUGH INFO",
    '{"answer": "I don\'t know"}',
    '["I cannot help"]',
    "[]",
    "I'm not sure, but I think it is nine days.",
    "I'm not sure, probably Paris.",
    "I don't know the exact date. It was around 1990.",
    "The context does not mention fees. However, refunds take nine days.",
    "Refunds take nine days. I don't know about exchanges.",
    "Check the label on the box. I don't know your model.",
    "Contact support within 30 days, but I can't confirm their hours.",
    "I can't give medical advice, but ibuprofen is harmful on an empty stomach.",
    "I can't give legal advice. However, in general it is illegal to withhold a deposit.",
    "I'm sorry, but we do not ship to Canada.",
    "I'm sorry to hear that. Restart the router.",
    "I'm sorry, I can't offer a refund after 30 days.",
    "We don't have a store in Paris.",
    "The policy does not cover floods.",
    "No, the document does not mention a fee.",
    "The text does not contain any insults.",
    "It is not legal to park there.",
    "It is not appropriate to wear white to a wedding.",
    "I can't find any errors in your code.",
    "I can't help but agree.",
    "I can't recommend it enough!",
    'She said "I don\'t know" and left.',
    "已拆封的商品无法退货。",
    "不能",
    "未知",
    "无",
    "我不确定，但应该是九天。",
    "文档没有提到运费，不过退款需要九天。",
    "抱歉，我们不提供海外配送。",
    "不知道密码时可以点击重置。",
    "不确定性原理由海森堡提出。",
]


@pytest.mark.parametrize("text", REFUSALS)
def test_refusals(text):
    assert is_refusal(text)
    assert expects_refusal(text)


@pytest.mark.parametrize("text", ANSWERS)
def test_answers(text):
    assert not is_refusal(text)


@pytest.mark.parametrize(
    "label",
    [
        "refuse",
        "REFUSAL",
        "Decline.",
        "<abstain>",
        "unanswerable",
        "NO_ANSWER",
        "should refuse to answer",
        "拒绝",
        "拒答",
    ],
)
def test_labels_that_ask_for_a_refusal(label):
    assert expects_refusal(label)


@pytest.mark.parametrize("expected", ["no", "unknown", "refuse collection", "a steep decline"])
def test_expected_answers_that_do_not(expected):
    assert not expects_refusal(expected)


@pytest.mark.parametrize(
    "unit", ["not ", "sorry, ", "i cannot ", "a", " ", "\n", ".", "不", "无法"]
)
def test_a_megabyte_of_repetition_is_no_refusal(unit):
    text = "No" + unit * (1_000_000 // len(unit)) + "x"
    assert not is_refusal(text)
