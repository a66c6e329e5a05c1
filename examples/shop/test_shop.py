"""Gates an app as it is. Run `OPENAI_API_KEY=placeholder pytest --evalgate examples/shop`.

The committed replies are those of SmolLM2-135M-Instruct, which is small and often wrong. Only a
request that is not among them needs its server: `make serve-model`.
"""

import json

import pytest

from examples.shop import app
from pytest_evalgate import controls, metrics

LINES = app.CORPUS.with_name("cases.jsonl").read_text(encoding="utf-8").splitlines()
CASES = [case for case in map(json.loads, LINES) if "expected" in case][::3]


@pytest.mark.evalgate(
    cases=CASES,
    metrics=[metrics.token_f1()],
    controls=[controls.swap_replies()],  # gives the app another case's reply: scores must fall
    repeats="auto",
    replay=True,  # a request that was recorded gets its recorded reply
)
def test_shop(evalgate):
    evalgate.run(lambda case: app.ask(case.input))
