"""The diagram in docs/replay.md is drawn from the table. Run this file to print it afresh."""

from pathlib import Path

from clusterctl.protocols.claims import TRANSITIONS, Phase, causes_between


def diagram():
    lines = [f'state "{phase}" as {phase.name}' for phase in Phase]
    lines.append(f"[*] --> {Phase.OWNER.name}")
    for source, exits in TRANSITIONS.items():
        for target in dict.fromkeys(exits.values()):
            label = ", ".join(causes_between(source, target))
            lines.append(f"{source.name} --> {target.name}: {label}")
    return "```mermaid\nstateDiagram-v2\n" + "".join(f"  {line}\n" for line in lines) + "```\n"


def test_the_diagram_in_the_docs_is_current():
    assert diagram() in (Path(__file__).parents[2] / "docs" / "replay.md").read_text("utf-8")


if __name__ == "__main__":
    print(diagram(), end="")
