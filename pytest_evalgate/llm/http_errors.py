"""What an HTTP error from a model server means, and what mends it."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from pytest_evalgate.llm.options import ModelOptions
from pytest_evalgate.llm.retry import NO_CREDIT, TOO_LARGE, may_pass, retry_after

_BAD_KEY = re.compile(
    r"(invalid|incorrect)[_ ]api[_ ]key|api key (not valid|expired)|pass a valid api key",
    re.IGNORECASE,
)
_BAD_MODEL = re.compile(
    r"model_not_found|(invalid|unknown)[_ ]model|not a valid model"
    r"|model\b.{0,100}\bnot (exist|found)",
    re.IGNORECASE,
)
_OLD_VERSION = re.compile(r"enabled only for api versions", re.IGNORECASE)
_FLAGGED = re.compile(
    r"content[_ ](filter|policy|management|exists risk)|invalid_prompt|flagged[_ ](input|for)"
    r"|input was flagged|prompt injection",
    re.IGNORECASE,
)
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window|limit)|too[_ ]long|input token count|weight_exceeds_budget",
    re.IGNORECASE,
)
_ABOUT_GENERATION = re.compile(
    r"json_validate_failed|tool_use_failed|failed to (validate|generate) json", re.IGNORECASE
)
_ABOUT_FORMAT = re.compile(r"response[_ ]format|json[_ ](schema|object|mode)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class HttpError:
    status: int
    message: str  # the server's own words, whole, which may quote a key
    code: str
    parameter: str
    wait: float = 0.0  # the seconds that it asks for

    @classmethod
    def read(cls, status: int, headers: Mapping[str, str], body: str) -> Self:
        error = _error_in(body)
        metadata = error["metadata"] if isinstance(error.get("metadata"), dict) else {}
        # A gateway's own message says only that the provider behind it failed.
        cause = _error_in(metadata["raw"]) if metadata.get("raw") else {}
        messages = [str(part.get("message", part) or "") for part in (error, cause) if part]
        codes = [part.get(name) for part in (error, cause) for name in ("code", "type", "details")]
        codes += [metadata.get("error_type"), metadata.get("reason"), *metadata]
        return cls(
            status,
            ": ".join(filter(None, messages)),
            " ".join(map(str, filter(None, codes))),
            str(cause.get("param") or error.get("param") or ""),
            retry_after(headers, body),
        )

    @classmethod
    def inside_success(cls, headers: Mapping[str, str], completion: Any) -> Self | None:
        """OpenRouter sends its 200 before the provider answers, and any error in the body."""
        with suppress(LookupError, TypeError, AttributeError):
            choice = (completion.get("choices") or [{}])[0]
            error = choice.get("error") or completion.get("error") or {}
            code = str(_error_in(error).get("code"))
            if re.fullmatch(r"[45][0-9][0-9]", code):
                return cls.read(int(code), headers, json.dumps(error))
            if choice.get("error") or choice.get("finish_reason") == "error":
                return cls.read(502, headers, json.dumps(error or "the answer broke off"))
        return None

    @property
    def passing(self) -> bool:
        return may_pass(self.status, f"{self.code} {self.message}", self.wait)

    @property
    def limits_rate(self) -> bool:
        return self.passing and self.status in (402, 429)

    @property
    def about_input(self) -> bool:
        if self.status == 401 or self.limits_rate:
            return False
        return self.status == 413 or any(map(self._says, (_FLAGGED, _TOO_LONG, TOO_LARGE)))

    @property
    def about_generation(self) -> bool:
        return self._says(_ABOUT_GENERATION)

    @property
    def about_format(self) -> bool:
        return not self.limits_rate and self._says(_ABOUT_FORMAT)

    def culprit(self, parameters: Iterable[str]) -> str | None:
        """The parameter that the server rejected. The first one named, as advice comes later."""
        words = re.findall(r"\w+", f"{self.parameter} {self.message}")
        known = set(parameters)
        return next((word for word in words if word in known), None)

    def set_up_fix(self, options: ModelOptions, model: str) -> str | None:
        """The fix, if no call can succeed until it is made."""
        if self.passing:
            return None
        if self.status == 402 or self._says(NO_CREDIT):
            return "The account's quota is spent. Add credit, or use another key."
        if self.status in (401, 403) or self._says(_BAD_KEY):
            return f"Check the key in {options.api_key_env}, and that it may use {model}."
        if self.status in (404, 405) or self._says(_BAD_MODEL):
            return f"Check the model's name, {model!r}, and the base URL, which often ends in /v1."
        if self._says(_OLD_VERSION):
            return 'Use Azure\'s current API, with judge={"api_version": "v1"}.'
        return None

    def _says(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(f"{self.code} {self.parameter} {self.message}"))


def _error_in(body: Any) -> dict[str, Any]:
    """From JSON or plain text. Gemini wraps its error in a list."""
    if isinstance(body, str):
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body
    return body if isinstance(body, dict) else {"message": body}
