"""Write the pages that come from the code: `python -m docs.generate`."""

import inspect
import json
from pathlib import Path

import click

from clusterctl.formats.json_schema import descriptions, json_schema
from clusterctl.formats.kinds import REQUIRED, Record
from clusterctl.formats.snapshot import SECTIONS
from clusterctl.model.cluster import Cluster
from clusterctl_cli.main import cli

DOCS = Path(__file__).parent


def _help(command, name, parent=None):
    context = click.Context(command, parent, name, terminal_width=100, max_content_width=100)
    yield f"### {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from _help(command.get_command(context, child), child, context)


def _records(kind, found):
    while hasattr(kind, "item"):
        kind = kind.item
    if isinstance(kind, Record):
        found[kind] = None
        for field in kind.fields:
            _records(field.kind, found)
    return found


def _default(field):
    if field.default is REQUIRED:
        return f"its `{field.same_as}`" if field.same_as else "required"
    if field.default in (None, (), {}):
        return ""
    return f"`{json.dumps(field.kind.dump(field.default)).strip(chr(34))}`"


def _fields():
    texts = descriptions(Cluster)
    yield "| Top-level key | Holds |\n|---|---|"
    records = {}
    for name, kind in SECTIONS.items():
        record = next(iter(_records(kind, {})), None)
        link = record and f"[{record.noun}](#{record.noun.replace(' ', '-')})"
        yield f"| `{name}` | {' '.join(filter(None, [link, texts.get(name)]))} |"
        _records(kind, records)
    for record in records:
        texts = descriptions(record.model)
        yield f"\n### {record.noun}\n\n{inspect.getdoc(record.model)}\n"
        yield "| Field | Default | Meaning |\n|---|---|---|"
        for field in record.fields:
            choices = getattr(field.kind, "json_schema", {}).get("enum", ())
            meaning = [
                ", ".join(f"`{c}`" for c in choices) + "." * bool(choices),
                texts.get(field.name),
            ]
            yield f"| `{field.name}` | {_default(field)} | {' '.join(filter(None, meaning))} |"


def pages():
    reference = [
        "# Reference\n\nGenerated from the code by `python -m docs.generate`.\n\n## Commands\n",
        *_help(cli, "clusterctl"),
        "## Snapshot fields\n",
        *_fields(),
    ]
    return {
        "reference.md": "\n".join(reference) + "\n",
        "snapshot.schema.json": json.dumps(json_schema(), indent=1) + "\n",
    }


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
