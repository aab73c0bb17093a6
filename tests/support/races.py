"""Scenarios for `replay`, written as one line."""

import json


def scenario(script, resources=None):
    """From `advertise; match a; request-claim a rank=2; @200 exit`, a second apart unless told."""
    events = []
    for index, text in enumerate(script.split(";")):
        words = text.split()
        at = int(words.pop(0)[1:]) if words[0].startswith("@") else index
        event = {"at": at, "do": words[0], "agent": "slot1"}
        for word in words[1:]:
            key, _, value = word.partition("=")
            if key == "cpus":
                event["resources"] = {"cpus": value}
            else:
                event[key if value else "schedd"] = value or key
        events.append(event)
    return snapshot(events, resources)


def snapshot(events, resources=None):
    """The first event is on line 4."""
    agent = json.dumps({"id": "slot1", "resources": resources or {}})
    return f"agents:\n  - {agent}\nevents:\n" + "".join(f"  - {json.dumps(e)}\n" for e in events)
