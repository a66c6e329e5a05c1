import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_evalgate.metrics.tokenizer import split_sentences


@pytest.mark.parametrize(
    "sentences",
    [
        ["It costs $1.50.", "Is that too much?", "No!", "Pay it"],
        ["Dr. J. K. Li moved to the U.S. in May.", "She stayed."],
        ["See Fig. 3 and No. 7, e.g. The Times.", "I said no.", "Then I left."],
        ['He said "Stop."', '"Why?" she asked.'],
        ["Go to example.com/a?b=1 for v1.2.3.", "It's Ann's.", "Heat to 350°F.", "Wait."],
        ["Refunds take 3 days. [1][2]", "Shipping is free [3].", "**Ask us.**", "Thanks."],
    ],
)
def test_english(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


def test_chinese_needs_no_spaces():
    sentences = ["退款要3.5天。", "他说：“可以！”", "真的吗?", "是的"]
    assert split_sentences("".join(sentences)) == sentences


def test_each_list_item_is_a_sentence_without_its_mark():
    text = "## Steps\n\n1. Open it\n2) Shut it. Lock it.\n- Leave\n---\n3、付款\n-5 is cold"
    expected = ["Steps", "Open it", "Shut it.", "Lock it.", "Leave", "付款", "-5 is cold"]
    assert split_sentences(text) == expected


@pytest.mark.parametrize("text", ["", " \n", "...", "。"])
def test_text_without_words_has_no_sentences(text):
    assert split_sentences(text) == []


@given(st.text(alphabet='aB好 .!?。\n"-[]'))
def test_no_letter_is_lost_or_moved(text):
    letters = [c for sentence in split_sentences(text) for c in sentence if c.isalpha()]
    assert letters == [c for c in text if c.isalpha()]
