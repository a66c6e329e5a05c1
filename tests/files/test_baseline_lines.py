import json

import pytest

from pytest_evalgate.baseline.file import baseline_text, make_baseline, read_baseline
from pytest_evalgate.records.errors import InputError
from pytest_evalgate.records.runs import ArmRun, CaseRun, Trial

CASES = [CaseRun(id=name, hash="0", trials=[Trial(scores={})]) for name in "abc"]
TEXT = baseline_text(make_baseline("gate", ArmRun(metrics=[], cases=CASES), "none"))


@pytest.mark.parametrize(("edit", "message"), [('"a"', "is there twice"), ("[]", "no valid")])
def test_a_bad_case_has_a_line_while_there_is_one_case_a_line(tmp_path, edit, message):
    path, text = tmp_path / "b.json", TEXT.replace('"c"', edit)
    line = TEXT.count("\n", 0, TEXT.index('"c"')) + 1
    layouts = {f":{line}": text, "": json.dumps(json.loads(text), indent=0)}
    for place, layout in layouts.items():
        path.write_text(layout)
        with pytest.raises(InputError, match=f"b.json{place}: .*{message}.*--evalgate-update"):
            read_baseline(path)
