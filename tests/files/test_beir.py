import gzip

import pytest

from pytest_evalgate.files.cases import load_cases
from pytest_evalgate.records.case import Case
from pytest_evalgate.records.errors import InputError

HEADER = "query-id\tcorpus-id\tscore\n"
QUERIES = b'{"_id": "1", "text": "one"}\n{"_id": 2, "text": "two", "metadata": {"k": 1}}\n'


@pytest.fixture
def load(tmp_path):
    (tmp_path / "qrels").mkdir()
    (tmp_path / "queries.jsonl.gz").write_bytes(gzip.compress(QUERIES))

    def load(qrels, **options):
        (tmp_path / "qrels" / "test.tsv").write_text(qrels)
        return load_cases(".", root=tmp_path, **options)

    return load


def test_only_judged_queries_become_cases(load, tmp_path):
    loaded = load(HEADER + "2\td1\t2\n2\t007\t0\n")
    assert loaded.cases == [Case(id="2", input="two", relevant={"d1": 2, "007": 0}, meta={"k": 1})]
    assert (loaded.path, loaded.lines) == (str(tmp_path / "queries.jsonl.gz"), {"2": 2})


@pytest.mark.parametrize(
    ("qrels", "message"),
    [
        (HEADER + "1\td\t1\n9\td\t1\n", "test.tsv:3: query '9' is judged but"),
        (HEADER + "1\td\t1\n1\td\t2\n", "test.tsv:3: .*another grade"),
        (HEADER + "1\td\thigh\n", "test.tsv:2: 'score' holds the grade 'high'"),
        ("1\td\t2\n2\td\t1\n", "test.tsv:1: .*Write the header"),
    ],
)
def test_bad_judgements_get_their_line(load, qrels, message):
    with pytest.raises(InputError, match=message):
        load(qrels)


def test_an_unknown_split_names_those_that_exist(load):
    with pytest.raises(InputError, match=r"dev\.tsv: no such file.*Choose from: test"):
        load(HEADER, split="dev")


def test_another_folder_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"a folder with no queries\.jsonl"):
        load_cases(".", root=tmp_path)


def test_scifact(public_data):
    folder = public_data("scifact")
    cases = load_cases(folder, root=folder).cases
    assert (len(cases), sum(len(case.relevant) for case in cases)) == (300, 339)
    assert (cases[0].id, cases[0].relevant) == ("1", {"31715818": 1})
    assert len(load_cases(folder, root=folder, split="train").cases) == 809
