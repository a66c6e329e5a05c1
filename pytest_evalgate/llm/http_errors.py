"""What an HTTP error from a model server means, and what mends it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pytest_evalgate.llm.options import ModelOptions
from pytest_evalgate.llm.retry import NO_CREDIT, may_pass

_BAD_KEY = re.compile(r"(invalid|incorrect)[_ ]api[_ ]key|api key not valid", re.IGNORECASE)
_BAD_MODEL = re.compile(
    r"model_not_found|(invalid|unknown)[_ ]model|model\b.{0,100}\bnot (exist|found)", re.IGNORECASE
)
_ABOUT_INPUT = re.compile(
    r"content[_ ](filter|policy|management)|invalid_prompt|context[_ ](length|size|window)"
    r"|too long",
    re.IGNORECASE,
)
_ABOUT_FORMAT = re.compile(r"response[_ ]format|json[_ ](schema|object|mode)", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class HttpError:
    status: int
    message: str  # the server's own words
    code: str
    parameter: str

    def __str__(self) -> str:
        return f"HTTP {self.status}{f' ({self.message})' * bool(self.message)}"

    @property
    def passing(self) -> bool:
        return may_pass(self.status)

    @property
    def about_input(self) -> bool:
        return self.status == 413 or self._says(_ABOUT_INPUT)

    @property
    def about_format(self) -> bool:
        return self.status != 429 and self._says(_ABOUT_FORMAT)

    def culprit(self, parameters: Iterable[str]) -> str | None:
        """The parameter that the server rejected. The first one named, as advice comes later."""
        words = re.findall(r"\w+", f"{self.parameter} {self.message}")
        known = set(parameters)
        return next((word for word in words if word in known), None)

    def set_up_fix(self, options: ModelOptions, model: str) -> str | None:
        """The fix, if no call can succeed until it is made."""
        rejected = not self.passing
        if self.status == 402 or self._says(NO_CREDIT):
            return "The account's quota is spent. Add credit, or use another key."
        if self.status in (401, 403) or (rejected and self._says(_BAD_KEY)):
            return f"Check the key in {options.api_key_env}, and that it may use {model}."
        if self.status in (404, 405) or (rejected and self._says(_BAD_MODEL)):
            return f"Check the model's name, {model!r}, and the base URL, which often ends in /v1."
        return None

    def _says(self, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.search(f"{self.code} {self.parameter} {self.message}"))
