"""What the apps share. Each is run from a copy of this folder, and knows nothing of the gate."""

import os

URL = os.environ["MODEL_URL"]
KEY = os.environ["MODEL_KEY"]
SYSTEM = os.environ["SYSTEM_PROMPT"]

TOOL = {"name": "look_up", "description": "Find the answer to a numbered question."}
SCHEMA = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}


def look_up(number: int) -> str:
    """Find the answer to a numbered question."""
    return f"answer{number}"


def user(question):
    return {"role": "user", "content": question}


def messages(question):
    return [{"role": "system", "content": SYSTEM}, user(question)]
