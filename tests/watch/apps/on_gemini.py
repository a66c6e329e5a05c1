import httpx
from common import KEY, SYSTEM, URL, look_up
from google import genai

MODEL, CONFIG = "gemini-2.5-flash", {"system_instruction": SYSTEM}


def connect(**options):
    return genai.Client(vertexai=False, api_key=KEY, http_options={"base_url": URL, **options})


client = connect()  # its async half uses aiohttp, unless it is given a transport
on_httpx = connect(async_client_args={"transport": httpx.AsyncHTTPTransport()})


def chat(question):
    return client.models.generate_content(model=MODEL, contents=question, config=CONFIG).text


def streamed(question):
    parts = client.models.generate_content_stream(model=MODEL, contents=question, config=CONFIG)
    return "".join(part.text for part in parts)


async def aiohttp_chat(question):
    reply = await client.aio.models.generate_content(model=MODEL, contents=question, config=CONFIG)
    return reply.text


async def aiohttp_stream(question, client=client):
    parts = client.aio.models.generate_content_stream(model=MODEL, contents=question, config=CONFIG)
    return "".join([part.text async for part in await parts])


async def httpx_stream(question):
    return await aiohttp_stream(question, on_httpx)


def automatic_tools(question):
    talk = client.chats.create(model=MODEL, config=CONFIG | {"tools": [look_up]})
    return talk.send_message(question).text
