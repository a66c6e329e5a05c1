import ollama
from common import SYSTEM, URL, look_up, messages

MODEL = "llama3.2"
client, async_client = ollama.Client(host=URL), ollama.AsyncClient(host=URL)


def generate(question):
    return client.generate(MODEL, question, system=SYSTEM).response


async def awaited_stream(question):
    parts = await async_client.chat(MODEL, messages(question), stream=True)
    return "".join([part.message.content async for part in parts])


def chat_tools(question):
    history = messages(question)
    while (message := client.chat(MODEL, history, tools=[look_up]).message).tool_calls:
        history.append(message)
        for call in message.tool_calls:
            history.append({"role": "tool", "content": look_up(**call.function.arguments)})
    return message.content
