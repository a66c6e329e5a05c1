from common import KEY, SYSTEM, URL, look_up, user
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI, OpenAIEmbeddings

SERVER = {"base_url": f"{URL}/v1", "api_key": KEY}
model = ChatOpenAI(model="gpt-4o-mini", **SERVER)
chain = ChatPromptTemplate([("system", SYSTEM), ("user", "{question}")]) | model | StrOutputParser()
agent = create_agent(model, [look_up], system_prompt=SYSTEM)


def chat(question):
    return chain.invoke({"question": question})


def batched(question):
    """A batch of several runs in LangChain's own thread pool."""
    votes = chain.batch([{"question": question}, {"question": f"Again: {question}"}])
    return votes[0] if len(set(votes)) == 1 else "undecided"


def streamed_without_usage(question):
    return "".join(chain.stream({"question": question}))


async def awaited(question):
    return await chain.ainvoke({"question": question})


def agent_tools(question):
    return agent.invoke({"messages": [user(question)]})["messages"][-1].content


def indexed(folder):
    # Checking the length would download a tokenizer.
    embeddings = OpenAIEmbeddings(
        model="text-embedding-3-small", check_embedding_ctx_length=False, **SERVER
    )
    documents = [Document(path.read_text()) for path in sorted(folder.iterdir())]
    store = InMemoryVectorStore.from_documents(documents, embeddings)
    found = store.as_retriever(search_kwargs={"k": 1}) | (lambda best: best[0].page_content)
    prompt = ChatPromptTemplate([("system", SYSTEM), ("user", "{found}\n\n{question}")])
    given = {"found": found, "question": RunnablePassthrough()}
    return (given | prompt | model | StrOutputParser()).invoke
