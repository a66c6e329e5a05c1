"""List prices, from the table that comes with genai-prices. It is slow to load, so that waits."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import TYPE_CHECKING

from pytest_evalgate.records.cost import ModelCall

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelPrice

# Some prices change with the date or the hour. Both sides of a comparison must get the same.
_WHEN = datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0)


def listed_price(call: ModelCall) -> float | None:
    """In US dollars. None if the model or the tokens are unknown."""
    if call.input_tokens is None or call.output_tokens is None or call.provider == "ollama":
        return None
    # On Azure, `model` is whatever the deployment was named.
    names = (
        [call.served_as or call.model] if call.provider == "azure" else [call.model, call.served_as]
    )
    totals = {"input_tokens": call.input_tokens, "output_tokens": call.output_tokens}
    try:
        for name in filter(None, names):
            if (
                not call.token_details
                and min(totals.values()) >= 0
                and (flat := _flat_rates(name, call.provider))
            ):
                return (call.input_tokens * flat[0] + call.output_tokens * flat[1]) / 1e6
            if rates := _rates(name, call.provider):
                # genai-prices warns of an unknown name in its own `Usage`, but not in this.
                usage = SimpleNamespace(**{**call.token_details, **totals})
                return float(rates.calc_price(usage)["total_price"])
    except (ArithmeticError, AttributeError, TypeError, ValueError):  # such as parts over the total
        pass
    return None


@lru_cache(maxsize=1024)
def _flat_rates(name: str, provider: str | None) -> tuple[float, float] | None:
    """For a million tokens in and out, where nothing else counts. This is far quicker."""
    rates = vars(_rates(name, provider) or SimpleNamespace())
    sent, got = rates.get("input_mtok"), rates.get("output_mtok")
    flat = (
        isinstance(sent, Decimal) and isinstance(got, Decimal) and not rates.get("requests_kcount")
    )
    return (float(sent or 0), float(got or 0)) if flat else None


@lru_cache(maxsize=256)
def provider_at(url: str) -> str | None:
    if not url.startswith("https://"):
        return None
    return next((p.id for p in _table().providers if re.match(p.api_pattern, url)), None)


@cache
def _table() -> "DataSnapshot":
    from genai_prices.data import providers
    from genai_prices.data_snapshot import DataSnapshot

    # Not the package's shared one, which the app may update over the network.
    return DataSnapshot(providers=providers, from_auto_update=False)


@lru_cache(maxsize=1024)
def _rates(name: str, provider: str | None) -> "ModelPrice | None":
    prefix, _, bare = name.rpartition("/")
    if provider:
        tries: list[tuple[str, str | None]] = [(name, provider), (bare, provider)]
    elif re.search(r":(latest|\d+(\.\d+)?b)", name):  # a tag of Ollama's, so it runs for free
        return None
    elif re.match(r"[a-z]+\.[a-z]", bare):  # Bedrock's, such as "us.amazon.nova-lite-v1:0"
        tries = [(bare, "aws"), (bare, None)]
    else:
        # A gateway's "groq/llama-3.3-70b", then names that tell their maker, then OpenAI's others.
        routed = [(name.partition("/")[2], name.partition("/")[0])] if prefix else []
        tries = [*routed, (name, None), (bare, None), (bare, "openai")]
    for model, seller in tries:
        try:
            rates = _table().find_provider_model(model, None, seller, None)[1].get_prices(_WHEN)
        except LookupError:
            continue
        # A free model has no rates. One that is priced by the second would only seem free.
        listed = [unit for unit, rate in vars(rates).items() if rate is not None]
        return (
            rates if not listed or "input_mtok" in listed or "requests_kcount" in listed else None
        )
    return None
