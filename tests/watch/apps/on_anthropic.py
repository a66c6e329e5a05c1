import anthropic
from common import KEY, SCHEMA, SYSTEM, TOOL, URL, look_up, user

SETTINGS = {"model": "claude-haiku-4-5", "max_tokens": 100, "system": SYSTEM}
client = anthropic.Anthropic(base_url=URL, api_key=KEY)
async_client = anthropic.AsyncAnthropic(base_url=URL, api_key=KEY)


def chat(question):
    return client.messages.create(**SETTINGS, messages=[user(question)]).content[0].text


async def awaited_stream(question):
    async with async_client.messages.stream(**SETTINGS, messages=[user(question)]) as stream:
        return "".join([text async for text in stream.text_stream])


def streamed_tools(question):
    history, tools = [user(question)], [TOOL | {"input_schema": SCHEMA}]
    while True:
        with client.messages.stream(**SETTINGS, messages=history, tools=tools) as stream:
            reply = stream.get_final_message()
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        results = [
            {"type": "tool_result", "tool_use_id": use.id, "content": look_up(**use.input)}
            for use in reply.content
        ]
        history += [{"role": "assistant", "content": reply.content}, user(results)]
