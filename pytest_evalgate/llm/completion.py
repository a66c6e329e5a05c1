"""Reads a chat completion, as the many servers that speak OpenAI's API write it."""

from typing import Any

from pytest_evalgate.llm.reply import Reply


def read_completion(completion: Any, seconds: float) -> Reply:
    """Raises LookupError, TypeError or AttributeError if it is something else."""
    choice = completion["choices"][0]
    message = choice.get("message") or {}
    content = message.get("content")
    if isinstance(content, list):  # some servers give the reasoning and the text as parts
        content = "".join(part["text"] for part in content if part.get("type") == "text")
    finish = _typed(choice.get("finish_reason"), str)
    usage = _typed(completion.get("usage"), dict) or {}
    sent, got, total = (
        _typed(usage.get(f"{name}_tokens"), int) for name in ("prompt", "completion", "total")
    )
    if sent and total and total - sent > (got or 0):
        got = total - sent  # Gemini and xAI count thinking in the total alone
    return Reply(
        text=_typed(content, str),
        reasoning_content=_typed(message.get("reasoning_content"), str),
        refusal=_typed(message.get("refusal"), str) or None,
        tool_calls=_typed(message.get("tool_calls"), list) or [],
        finish_reason=finish and finish.partition(":")[0],  # Gemini: "content_filter: OTHER"
        model=_typed(completion.get("model"), str),
        input_tokens=sent,
        output_tokens=got,
        token_details=_details(usage, sent or 0, got or 0),
        seconds=seconds,
    )


def _details(usage: dict[str, Any], sent: int, got: int) -> dict[str, int]:
    read = _typed(usage.get("prompt_tokens_details"), dict) or {}
    written = _typed(usage.get("completion_tokens_details"), dict) or {}
    cached = usage.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    parts = {
        "cache_read_tokens": (read.get("cached_tokens") or cached, sent),
        "cache_write_tokens": (read.get("cache_write_tokens"), sent),
        "input_audio_tokens": (read.get("audio_tokens"), sent),
        "output_audio_tokens": (written.get("audio_tokens"), got),
        "output_reasoning_tokens": (written.get("reasoning_tokens"), got),
    }
    # A part that is larger than its whole would leave the call with no price.
    return {name: n for name, (n, whole) in parts.items() if type(n) is int and 0 < n <= whole}


def _typed(value: Any, kind: type) -> Any:
    return value if type(value) is kind else None
