"""The result file."""

import json
from pathlib import Path

from pytest_evalgate.files.atomic import write_atomically
from pytest_evalgate.records.codec import encode
from pytest_evalgate.records.result import Result


def result_text(result: Result) -> str:
    """Strict JSON. The figures are indented for reading; each gate's bulky runs take one line."""
    data = encode(result)
    runs = [json.dumps(gate.pop("runs"), allow_nan=False) for gate in data["gates"]]
    gates = [
        json.dumps(gate, indent=1, allow_nan=False).removesuffix("\n}") + f',\n "runs": {own}\n}}'
        for gate, own in zip(data.pop("gates"), runs, strict=True)
    ]
    head = json.dumps(data, allow_nan=False).removesuffix("}")
    return head + ', "gates": [' + ", ".join(gates) + "]}\n"


def write_result(path: Path, result: Result) -> None:
    write_atomically(path, result_text(result))
