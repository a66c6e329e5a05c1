"""The LangChain app as a web service."""

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from on_langchain import chain

app = FastAPI()


@app.post("/ask")
def ask(body: dict):
    return {"answer": chain.invoke(body)}


@app.post("/v1/chat/completions")
async def as_a_model(body: dict):
    """The request to this is no model call, although it looks like one."""
    return {"answer": await chain.ainvoke({"question": body["messages"][-1]["content"]})}


@app.post("/stream")
async def stream(body: dict):
    return StreamingResponse(chain.astream(body))
