import boto3
from common import KEY, SCHEMA, SYSTEM, TOOL, URL, look_up, user

SETTINGS = {"modelId": "amazon.nova-lite-v1:0", "system": [{"text": SYSTEM}]}
session = boto3.Session(KEY, "dummy", region_name="us-east-1")
client = session.client("bedrock-runtime", endpoint_url=URL)


def converse(question):
    reply = client.converse(**SETTINGS, messages=[user([{"text": question}])])
    return reply["output"]["message"]["content"][0]["text"]


def converse_stream(question):
    events = client.converse_stream(**SETTINGS, messages=[user([{"text": question}])])["stream"]
    deltas = (event["contentBlockDelta"] for event in events if "contentBlockDelta" in event)
    return "".join(delta["delta"]["text"] for delta in deltas)


def converse_tools(question):
    history = [user([{"text": question}])]
    tools = {"tools": [{"toolSpec": TOOL | {"inputSchema": {"json": SCHEMA}}}]}
    while True:
        reply = client.converse(**SETTINGS, messages=history, toolConfig=tools)
        message = reply["output"]["message"]
        if reply["stopReason"] != "tool_use":
            return message["content"][0]["text"]
        use = message["content"][0]["toolUse"]
        result = {"toolUseId": use["toolUseId"], "content": [{"text": look_up(**use["input"])}]}
        history += [message, user([{"toolResult": result}])]
