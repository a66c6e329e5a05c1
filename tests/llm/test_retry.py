"""The task and the judge read a failure alike."""

from types import SimpleNamespace

import pytest

from pytest_evalgate.llm.http_errors import HttpError
from pytest_evalgate.runner.batch import Batch, Progress


class ApiError(Exception):
    def __init__(self, status, headers=None, message=""):
        super().__init__(message)
        self.response = SimpleNamespace(status_code=status, headers=headers or {})


def wait_after(error, retried=0):
    return Progress(Batch(label="", calls=[print], retries=20)).failed(0, error, retried)


@pytest.mark.parametrize(
    ("status", "passes"),
    [(400, False), (401, False), (404, False), (408, True), (409, True), (429, True), (503, True)],
)
def test_both_retry_the_same_statuses(status, passes):
    assert (wait_after(ApiError(status)) is not None) is passes
    assert HttpError(status, "", "", "").passing is passes


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7.5"}, 7.5),
        ({"retry-after-ms": "7500"}, 7.5),
        ({"retry-after": "900"}, 60),
    ],
)
def test_the_task_waits_as_long_as_it_is_asked_to_up_to_a_minute(headers, seconds):
    assert wait_after(ApiError(429, headers)) == seconds


@pytest.mark.parametrize(("retried", "most"), [(0, 0.5), (1, 1), (4, 8), (19, 60)])
def test_unasked_the_wait_doubles(retried, most):
    assert 0.75 * most <= wait_after(ConnectionError(), retried) <= most


def test_the_task_waits_for_calls_in_flight_but_not_for_a_request_that_can_never_fit():
    assert wait_after(ApiError(402, {"retry-after": "20"})) == 20
    assert wait_after(ApiError(429, message="{'details': [{'retryDelay': '28s'}]}")) == 28
    assert wait_after(ApiError(402)) is None
    assert wait_after(ApiError(429, message="Request too large for m on tokens per min")) is None


def test_an_account_with_no_credit_is_not_tried_again():
    assert wait_after(ApiError(429, message="Your credit balance is too low")) is None
