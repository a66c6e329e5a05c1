"""What the model calls of a run gave cause to tell the user."""

import re
from dataclasses import dataclass, field
from typing import Any

from pytest_evalgate.llm.reply import Reply
from pytest_evalgate.records.result import Finding, Kind, Level

# Fewer than any tokenizer makes: one for a word, or for three characters of Chinese or Japanese.
_AT_LEAST_A_TOKEN = re.compile(r"[A-Za-z]{2,}|[\u3040-\u9fff]{1,3}")
_SMALLEST_CONTEXT = 500


@dataclass(slots=True)
class ModelWarnings:
    findings: dict[str, Finding] = field(default_factory=dict)
    served: dict[str, set[str]] = field(default_factory=dict)  # by the model that was asked for

    def warn(self, what: str, advice: str, level: Level = "warning") -> None:
        self.findings.setdefault(what, Finding.of(level, Kind.MODEL_CALLS, what, advice))

    def observe(self, model: str, messages: list[dict[str, Any]], reply: Reply) -> None:
        if reply.model:
            self.served.setdefault(model, set()).add(reply.model)
        texts = [m["content"] for m in messages if isinstance(m.get("content"), str)]
        sent = len(_AT_LEAST_A_TOKEN.findall(" ".join(texts)))
        if sent > _SMALLEST_CONTEXT and 0 < (reply.input_tokens or 0) < 0.9 * sent:
            self.warn(
                f"The server seems to have cut a prompt to {model}",
                f"It counted {reply.input_tokens:,} tokens of at least {sent:,}, so the model did "
                "not see it all. Raise the server's context size, or send shorter contexts.",
            )
