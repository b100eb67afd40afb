import os
from pathlib import Path

from supervaize.sdk import Agent


def tick(number):
    with (Path(os.environ["SCRATCH"]) / "ticks").open("a") as ticks:
        ticks.write(f"{number}\n")


agent = Agent("Bot", scheduled_methods=[tick])
