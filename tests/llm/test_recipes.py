"""The manual's own recipes, each against an imitation of its provider on loopback."""

import ast
import json
import re
from urllib.parse import urlsplit

import pytest

from pytest_evalgate import Case, Output, metrics
from pytest_evalgate.llm.schemas import is_strict
from tests.conftest import ROOT
from tests.llm.asking import ask, spend
from tests.llm.loopback import Raw, completion, error, fitting, schema_of
from tests.llm.test_metrics import FIVE

MANUAL = (ROOT / "docs" / "judge.md").read_text("utf-8")
RECIPES = {
    name: ast.literal_eval(table)
    for name, table in re.findall(r'^\| ([\w. ]+) \| `(\{"model".*?\})`', MANUAL, re.MULTILINE)
}
# Each reply stands for 400 tokens in and 1,550 out, of which 1,500 are thinking.
USAGE = {"prompt_tokens": 400, "completion_tokens": 1550, "total_tokens": 1950}


def verdict(request, usage=USAGE, form="{}"):
    return completion(form.format(json.dumps(fitting(schema_of(request)))), usage=usage)


def reasoning_model(request):
    if request.get("temperature", 1) != 1:
        return error(400, "Only the default (1) value is supported.", param="temperature")
    return verdict(request)


def anthropic_as_documented(request):
    """It ignores the format, and its newer models take no temperature."""
    if "temperature" in request:
        return error(400, "`temperature` is deprecated for this model.")
    return verdict(request, USAGE | {"prompt_tokens_details": None}, "```json\n{}\n```")


def anthropic_as_reported(request):
    """Its users find that it enforces a strict schema, and refuses every other format."""
    shape = request["response_format"].get("json_schema", {})
    limits = re.search(r'"(minimum|maximum|maxItems|maxLength)"', json.dumps(shape))
    if not (shape.get("strict") and is_strict(shape["schema"])) or limits:
        return error(400, "response_format.json_schema.strict: Input should be True")
    return anthropic_as_documented(request) if "temperature" in request else verdict(request)


def gemini(request):
    if unknown := request.keys() - {"model", "messages", "response_format", "temperature"}:
        return Raw(400, [{"error": {"code": 400, "message": f"Unknown name {unknown}"}}])
    return verdict(request, USAGE | {"completion_tokens": 50})


def deepseek(request):
    if request["model"] not in ("deepseek-flash", "deepseek-v4-pro"):
        return error(400, "Model Not Exist")
    if request["response_format"]["type"] == "json_schema":
        return error(400, "This response_format type is unavailable now")
    return verdict(request)


GEMINI_URL = "https://generativelanguage.googleapis.com/v1beta/openai"
PROVIDERS = [
    ("OpenAI", "https://api.openai.com/v1", "OPENAI", reasoning_model),
    ("Anthropic", "https://api.anthropic.com/v1", "ANTHROPIC", anthropic_as_documented),
    ("Anthropic", "https://api.anthropic.com/v1", "ANTHROPIC", anthropic_as_reported),
    ("Gemini", GEMINI_URL, "GEMINI", gemini),
    ("Azure", "https://<resource>.openai.azure.com/openai/v1", "AZURE_OPENAI", reasoning_model),
    ("DeepSeek", "https://api.deepseek.com", "DEEPSEEK", deepseek),
    ("OpenRouter", "https://openrouter.ai/api/v1", "OPENROUTER", verdict),
    ("Ollama", "http://localhost:11434/v1", None, verdict),
    ("vLLM", "http://localhost:8000/v1", None, verdict),
    ("llama.cpp", "http://localhost:8080/v1", None, verdict),
]


def test_every_recipe_is_tried():
    assert RECIPES.keys() == {name for name, *_ in PROVIDERS}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "url", "key", "provider"), PROVIDERS)
def test_a_recipe_scores_and_is_counted(server, start, monkeypatch, name, url, key, provider):
    recipe, path = RECIPES[name], urlsplit(url).path
    assert recipe.get("base_url", "https://api.openai.com/v1") == url
    if key:
        monkeypatch.setenv(f"{key}_API_KEY", "its-own-key")
    server.then = provider
    judged = [*FIVE, metrics.rubric("It is polite.")]
    services = start(judged, judge=recipe | {"base_url": server.url.removesuffix("/v1") + path})
    case, output = Case(id="1", input="When?", expected="May"), Output("May", contexts=["In May"])
    scores = [metric.prepare(services).score(case, output, 0).value for metric in judged]
    assert scores == [1] * 6
    assert {(at, headers["Authorization"]) for at, headers in server.envelopes} == {
        (f"{path}/chat/completions", f"Bearer {'its-own-key' if key else 'none'}")
    }
    spent = spend(services)
    assert (spent.calls, spent.input_tokens, spent.output_tokens) == (3, 3 * 400, 3 * 1550)
    if "<" not in recipe["model"]:
        assert spent.money > 0


@pytest.mark.parametrize(
    ("path", "version"),
    [("/openai/v1/", "2024-10-21"), ("/openai/v1", "v1"), ("/", "v1"), ("", "preview")],
)
def test_azures_v1_api_is_called_with_no_version(server, start, monkeypatch, path, version):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url.removesuffix("/v1") + path)
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "secret")
    ask(start(judge={"model": "prod", "api_version": version}))
    ((at, headers),) = server.envelopes
    assert (at, headers["Authorization"]) == ("/openai/v1/chat/completions", "Bearer secret")
