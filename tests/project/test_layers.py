import ast

import pytest

from support.cli import ROOT

LAYERS = "model formats protocols placement scheduling planners simulation gateway".split()  # noqa: SIM905


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


def violations(layer, source):
    later = [f"clusterctl.{name}." for name in LAYERS[LAYERS.index(layer) + 1 :]]
    banned = (*later, ".", "clusterctl_cli.", "click.", "rich.")
    return [name for name in imports(ast.parse(source)) if f"{name}.".startswith(banned)]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_before_it(layer):
    paths = list((ROOT / "core" / "clusterctl" / layer).rglob("*.py"))
    found = {path.name: violations(layer, path.read_text("utf-8")) for path in paths}
    assert found
    assert {name: wrong for name, wrong in found.items() if wrong} == {}


@pytest.mark.parametrize(
    "source", ["import rich", "from clusterctl import planners", "from ..placement import ledger"]
)
def test_the_check_sees_a_violation(source):
    assert violations("formats", source)
