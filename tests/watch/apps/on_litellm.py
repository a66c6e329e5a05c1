import litellm
from common import KEY, URL, messages

litellm.telemetry = False
OPENAI = {"model": "openai/gpt-4o-mini", "api_base": f"{URL}/v1", "api_key": KEY}
ANTHROPIC = {"model": "anthropic/claude-haiku-4-5", "api_base": URL, "api_key": KEY}
router = litellm.Router(model_list=[{"model_name": "clerk", "litellm_params": OPENAI}])


def chat(question, route=OPENAI):
    return litellm.completion(**route, messages=messages(question)).choices[0].message.content


def to_anthropic(question):
    return chat(question, ANTHROPIC)


def streamed_without_usage(question):
    chunks = litellm.completion(**OPENAI, messages=messages(question), stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


async def routed(question):
    return (await router.acompletion("clerk", messages(question))).choices[0].message.content


async def awaited_stream(question):
    chunks = await litellm.acompletion(**ANTHROPIC, messages=messages(question), stream=True)
    return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks])
