"""One turn of a LangGraph agent, which continues the history in the working folder."""

import json
import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.messages import messages_from_dict, messages_to_dict
from langchain_openai import ChatOpenAI
from tool import shell

saved = Path("history.json")
history = messages_from_dict(json.loads(saved.read_text())) if saved.exists() else []
agent = create_agent(ChatOpenAI(model="scripted"), tools=[shell])
history = agent.invoke({"messages": [*history, ("user", sys.argv[1])]})["messages"]
saved.write_text(json.dumps(messages_to_dict(history)))
print(history[-1].text)
