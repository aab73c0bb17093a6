import json

import pytest
import yaml

from support.cli import DATA, run

CASES = yaml.safe_load((DATA / "drain" / "cases.yaml").read_text())
ASKS = [
    pytest.param(case["snapshot"], ask, id=f"{name}: {ask['drain']}")
    for name, case in CASES.items()
    if not name.startswith("x-")
    for ask in case["asks"]
]


def observed(result):
    steps = [step for wave in result["waves"] for step in wave["steps"]]
    return {
        "verdict": result["verdict"],
        "robust": result["robust"],
        "lower_bound": result["lower_bound"],
        "blocked": result["blocked"],
        "waves": len(result["waves"]),
        "steps": [[move["claim"] for move in step] for step in steps],
        "moves": {move["claim"]: move["to"] for step in steps for move in step},
        "ended": sum(len(wave["ended"]) for wave in result["waves"]),
        "added": [added["pool"] for added in result["added"]],
        "blockers": [f"{blocker['rule']}:{blocker['subject']}" for blocker in result["blockers"]],
    }


@pytest.mark.parametrize(("snapshot", "ask"), ASKS)
def test_worked_case(snapshot, ask):
    arguments = ["drain", *ask["drain"].split(), "-f", "-"]
    outcome = run(*arguments, "-o", "json", stdin=json.dumps(snapshot))
    expected = {k: v for k, v in ask.items() if k not in ("drain", "says", "not", "stderr")}
    assert {key: observed(outcome.json)[key] for key in expected} == expected
    assert outcome.status == {"ok": 0, "fail": 1, "undecided": 3}[ask["verdict"]]
    assert [words for words in ask.get("says", []) if words not in outcome.out] == []
    assert [words for words in ask.get("not", []) if words in outcome.out] == []
    assert ask.get("stderr", "") in outcome.err

    lines = run(*arguments, stdin=json.dumps(snapshot)).out.splitlines()
    assert lines[0].startswith(ask["verdict"].upper())
    assert max(map(len, lines)) <= 80
