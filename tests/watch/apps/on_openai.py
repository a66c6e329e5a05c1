import asyncio
import json

import openai
from common import KEY, SCHEMA, SYSTEM, TOOL, URL, look_up, messages, user

MODEL = "gpt-4o-mini"
client = openai.OpenAI(base_url=f"{URL}/v1", api_key=KEY)
async_client = openai.AsyncOpenAI(base_url=f"{URL}/v1", api_key=KEY)
azure_client = openai.AzureOpenAI(azure_endpoint=URL, api_key=KEY, api_version="2024-10-21")


def chat(question, client=client):
    reply = client.chat.completions.create(model=MODEL, messages=messages(question))
    return reply.choices[0].message.content


def azure(question):
    return chat(question, azure_client)


def streamed_without_usage(question):
    chunks = client.chat.completions.create(model=MODEL, messages=messages(question), stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


async def awaited(question):
    reply = await async_client.chat.completions.create(model=MODEL, messages=messages(question))
    return reply.choices[0].message.content


async def awaited_stream(question):
    asked = {"messages": messages(question), "stream_options": {"include_usage": True}}
    async with async_client.chat.completions.stream(model=MODEL, **asked) as stream:
        return (await stream.get_final_completion()).choices[0].message.content


async def voting(question):
    votes = await asyncio.gather(awaited(question), awaited(question))
    return votes[0] if len(set(votes)) == 1 else "undecided"


def responses(question):
    return client.responses.create(model=MODEL, instructions=SYSTEM, input=question).output_text


def responses_streamed(question):
    with client.responses.stream(model=MODEL, instructions=SYSTEM, input=question) as stream:
        return stream.get_final_response().output_text


def chat_tools(question):
    history = messages(question)
    tools = [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]
    while True:
        reply = client.chat.completions.create(model=MODEL, messages=history, tools=tools)
        if not (message := reply.choices[0].message).tool_calls:
            return message.content
        history.append(message)
        for call in message.tool_calls:
            found = look_up(**json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": found})


def responses_tools(question):
    history, tools = [user(question)], [TOOL | {"type": "function", "parameters": SCHEMA}]
    while True:
        reply = client.responses.create(
            model=MODEL, instructions=SYSTEM, input=history, tools=tools
        )
        if not (calls := [item for item in reply.output if item.type == "function_call"]):
            return reply.output_text
        for call in calls:
            result = {"call_id": call.call_id, "output": look_up(**json.loads(call.arguments))}
            history += [call, {"type": "function_call_output", **result}]
