"""Writes the tables of docs/nodes.md, and config/rail_recon.yaml, from the schema. Run it after a change to either."""

import json
import re
from itertools import groupby
from pathlib import Path

from rail_recon.config import Settings
from rail_recon.nodes import topics
from rail_recon.nodes.parameters import Options, declarations

REPOSITORY = Path(__file__).parents[1]
CONFIG_HEAD = """\
# Every setting at its default. Copy this file, and give it to a launch file as config:=FILE or to `rail-recon run`
# as --config FILE. An empty text means that the setting is absent.
/**:
  ros__parameters:
"""


def parameter_table():
    rows = ["| parameter | default | range | meaning |", "|---|---|---|---|"]
    for each in declarations(Options(), Settings()):
        default = "" if each.value is None else f"`{json.dumps(each.value).strip(chr(34))}`"
        limits = f"{each.lowest:.10g} to {each.highest:.10g}" if each.highest else ", ".join(each.choices)
        rows.append(f"| `{each.name}` | {default} | {limits} | {each.description} |")
    return "\n".join(rows)


def topic_table():
    listed = {}
    for value in vars(topics).values():
        if isinstance(value, topics.Topic | topics.Channel):
            topic = getattr(value, "records", value)
            listed[topic.name] = f"`{topic.type.__name__}`{', latched' * topic.latched} | {topic.meaning}"
    return "\n".join(["| topic | type | content |", "|---|---|---|", *(f"| `{k}` | {v} |" for k, v in listed.items())])


def config_file():
    settings = (each for each in declarations(Options(), Settings()) if "." in each.name)
    lines = []
    for section, members in groupby(settings, lambda each: each.name.partition(".")[0]):
        lines.append(f"    {section}:")
        for each in members:
            value = json.dumps("" if each.value is None else each.value)
            lines += [f"      # {each.description}", f"      {each.name.partition('.')[2]}: {value}"]
    return CONFIG_HEAD + "\n".join(lines) + "\n"


def generated():
    """What each file should hold."""
    page = REPOSITORY / "docs" / "nodes.md"
    text = page.read_text()
    for name, table in (("topic", topic_table()), ("parameter", parameter_table())):
        text = text.replace(re.search(rf"^\| {name} \|.*(\n\|.*)*", text, re.MULTILINE)[0], table)
    return {page: text, REPOSITORY / "config" / "rail_recon.yaml": config_file()}


if __name__ == "__main__":
    for path, content in generated().items():
        path.write_text(content)
