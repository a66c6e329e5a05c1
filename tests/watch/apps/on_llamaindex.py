from common import KEY, SYSTEM, URL, look_up, messages
from llama_index.core import SimpleDirectoryReader, VectorStoreIndex
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.llms import ChatMessage
from llama_index.embeddings.openai import OpenAIEmbedding
from llama_index.llms.openai import OpenAI

SERVER = {"api_base": f"{URL}/v1", "api_key": KEY}
llm = OpenAI("gpt-4o-mini", system_prompt=SYSTEM, **SERVER)
agent = FunctionAgent(tools=[look_up], llm=llm, system_prompt=SYSTEM, streaming=False)


def history(question):
    return [ChatMessage(**message) for message in messages(question)]


def chat(question):
    return llm.chat(history(question)).message.content


def streamed_without_usage(question):
    return "".join(part.delta for part in llm.stream_chat(history(question)))


async def agent_tools(question):
    return str(await agent.run(question))


def indexed(folder):
    """Each passage is embedded, and shown to the model, with its file's absolute path."""
    embedding = OpenAIEmbedding(model="text-embedding-3-small", **SERVER)
    documents = SimpleDirectoryReader(folder).load_data()
    index = VectorStoreIndex.from_documents(documents, embed_model=embedding)
    engine = index.as_query_engine(llm=llm, similarity_top_k=1)
    return lambda question: str(engine.query(question))
