"""A node on the unmodified AgentField SDK, run by its own Python."""

import asyncio
import os
from pathlib import Path

from agentfield import Agent

app = Agent(
    node_id="payments",
    agentfield_server=os.environ["AGENTFIELD_SERVER"],
    api_key=os.environ["AGENTFIELD_API_KEY"],
)


@app.reasoner()
async def add(a: int, b: int) -> int:
    return a + b


@app.reasoner()
async def fail() -> dict:
    raise ValueError("The bank said no.")


@app.reasoner()
async def review(request_id: str, hours: float = 1) -> dict:
    with Path(f"{request_id}.runs").open("a") as runs:
        runs.write(".")
    app.note("Scored the risk", tags=["risk"])
    # A note is sent in the background, and a new run's pause is compared by the notes before it.
    await asyncio.sleep(0.5)
    decisions = []
    while not decisions or decisions[-1][0] == "request_changes":
        result = await app.pause(
            approval_request_id=request_id, expires_in_hours=hours, timeout=600
        )
        decisions.append([result.decision, result.feedback])
    return {"decisions": decisions}


@app.reasoner()
async def delegate() -> dict:
    return {"sum": await app.call("payments.add", a=2, b=3)}


app.serve(host="127.0.0.1", port=int(os.environ["PORT"]))
