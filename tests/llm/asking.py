"""One small question for a judge."""

from pytest_evalgate.llm.schemas import BOOLEAN, object_of
from pytest_evalgate.records.cost import Spend
from tests.llm.loopback import completion

SCHEMA = object_of(ok=BOOLEAN)
YES, NO = completion('{"ok": true}'), completion('{"ok": false}')


def ask(services, answer="a", **options):
    return services.judge.ask("Is it fine?", {"answer": answer}, SCHEMA, **options)["ok"]


def spend(services, role="judge"):
    return Spend.of([call for call in services.meter.calls if call.role == role])
