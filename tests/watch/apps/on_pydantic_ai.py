from common import KEY, SYSTEM, URL, look_up
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider


def agent(kind, **options):
    provider = OpenAIProvider(base_url=f"{URL}/v1", api_key=KEY)
    return Agent(kind("gpt-4o-mini", provider=provider), instructions=SYSTEM, **options)


blocking, streaming = agent(OpenAIChatModel), agent(OpenAIChatModel)
with_tools = agent(OpenAIResponsesModel, tools=[look_up])


def chat(question):
    return blocking.run_sync(question).output


async def awaited_stream(question):
    async with streaming.run_stream(question) as run:
        return await run.get_output()


async def responses_tools(question):
    return (await with_tools.run(question)).output
