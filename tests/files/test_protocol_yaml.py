"""What the protocol's reader takes from the YAML reader that it shares with case files."""

import pytest

from pytest_evalgate.protocol.file import read_protocol
from pytest_evalgate.records.errors import InputError

PROTOCOL = """\
hypothesis: !claim no
primary_metric: &metric f1
smallest_change: 0.02
references: [12:30, *metric]
confirmation: {share: 0.5}
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "p.yaml").write_text(text)
        return read_protocol(tmp_path / "p.yaml").terms

    return read


def test_terms_stay_as_typed(read):
    terms = read(f"%UNKNOWN to the C parser\n---\n{PROTOCOL}models: {{m: 0012}}\nalpha: ~")
    assert (terms.hypothesis, terms.references) == ("no", ["12:30", "f1"])
    assert (terms.models, terms.alpha) == ({"m": "0012"}, read(PROTOCOL).alpha)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("---\nalpha: 0.1", "7: this is a second YAML document"),
        ("alpha: *metric", "6: alpha must be a number"),
        ("alpha: \x07", r"6: .*U\+0007"),
        ("alpha: '0.1\n\n", "6: not valid YAML"),
        ("models: &a [*a]", "6: the alias"),
    ],
)
def test_a_bad_protocol_gets_its_line(read, more, message):
    with pytest.raises(InputError, match=f"p.yaml:{message}"):
        read(PROTOCOL + more)
