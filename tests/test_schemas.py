import json

import pytest
from jsonschema import Draft202012Validator

from tests.conftest import ROOT
from tools.make_schemas import FILES, FOLDER, schema_text


@pytest.mark.parametrize("name", FILES)
def test_a_published_schema_is_current(name):
    published = (FOLDER / f"{name}.schema.json").read_text("utf-8")
    assert published == schema_text(name), "run `make schemas`"
    Draft202012Validator.check_schema(json.loads(published))


@pytest.mark.parametrize("path", sorted(ROOT.glob("baselines/*.json")), ids=lambda p: p.stem)
def test_a_committed_baseline_fits_and_a_damaged_one_does_not(path):
    validator = Draft202012Validator(json.loads(schema_text("baseline")))
    baseline = json.loads(path.read_text("utf-8"))
    validator.validate(baseline)
    baseline["cases"][0]["trials"][0]["scores"]["some_metric"] = "high"
    assert not validator.is_valid(baseline)
