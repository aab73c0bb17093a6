"""Asking clusterctl about the live cluster, and holding each answer against what really happens."""

import json
import os
import shlex
import subprocess
import sys
from collections import defaultdict
from typing import NamedTuple

from clusterctl.formats.loader import load
from clusterctl.placement.ledger import Ledger
from tests.live.stand_ins import name_of
from tests.support.cli import run

CLUSTERCTL = (sys.executable, "-m", "clusterctl_cli")

_KINDS = "nodes,pods,pdb,priorityclasses,pvc,pv,csinodes,namespaces"
_OWNERS = "{range .items[*]}{.metadata.ownerReferences[0].kind} {end}"
_REFUSED = "clusterctl does not say ok"


class Finding(NamedTuple):
    question: str
    outcome: str
    """One of a few fixed phrases, by which the score is kept."""
    faults: tuple[str, ...] = ()
    evictions: int = 0


class Trial:
    """One scenario on the stage. Every dump, script and log is kept in the folder."""

    def __init__(self, stage, scenario, folder):
        self._stage, self._scenario, self._folder = stage, scenario, folder
        plane = stage.plane
        self._kubectl = [
            "kubectl",
            f"--kubeconfig={plane.kubeconfig}",
            f"--cache-dir={plane.folder / 'cache'}",
        ]
        self._names = [node["metadata"]["name"] for node in scenario.nodes]

    def findings(self):
        stage, scenario = self._stage, self._scenario
        stage.fill(scenario)
        if stage.pending():
            yield self._refusals()
        stage.trim(scenario)
        dump, answers = self._survey("wave")
        if possible := answers["ok"]:
            yield self._carry_out("wave", dump, *possible[0])
        if roll := self._choose_roll([machines[0] for machines in possible if len(machines) == 1]):
            yield self._carry_out("roll", *roll)
        if impossible := self._survey("fail")[1]["fail"]:
            yield self._try_anyway(impossible[-1])

    def _choose_roll(self, easy):
        """Every node that can be drained or, if that is not `ok`, those that could be singly."""
        dump, draw = self._dump("roll"), self._scenario.draw
        options = ["--rolling", "--skip-blocked", f"--max-down={draw.choice([1, 2, 3])}"]
        options += ["--allow-waiting"] * (draw.random() < 0.25)
        for machines in filter(None, (["--all"], easy)):
            if self._ask(dump, *options, *machines)["verdict"] == "ok":
                return dump, *options, *machines
        return None

    def _dump(self, name):
        path = self._folder / f"{name}.json"
        command = [*self._kubectl, "get", _KINDS, "-A", "-o", "json"]
        path.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
        return path

    def _drain(self, dump, *arguments):
        outcome = run("drain", "-f", dump, *arguments)
        if outcome.status == 2:
            raise RuntimeError(f"drain {' '.join(arguments)} refused {dump}:\n{outcome.err}")
        return outcome.out

    def _ask(self, dump, *arguments):
        return json.loads(self._drain(dump, *arguments, "-o", "json"))

    def _survey(self, name):
        """Two pairs of nodes and each single one, by verdict, with the most moves first."""
        dump, draw = self._dump(name), self._scenario.draw
        sets = [draw.sample(self._names, 2) for _ in range(2)] + [[n] for n in self._names]
        results = [(self._ask(dump, *machines), machines) for machines in sets]
        answers = defaultdict(list)
        for result, machines in sorted(results, key=lambda pair: -_moves(pair[0])):
            answers[result["verdict"]].append(machines)
        return dump, answers

    def _refusals(self):
        """A pod that the scheduler cannot place must fit nowhere in the model either."""
        ledger = Ledger(load(self._dump("pending")).cluster)
        waiting = [job for job in ledger.jobs.values() if job.pending]
        faults = [
            f"{job.id} is Pending, but fits {node.id} in the model"
            for job in waiting
            for node in ledger.nodes.values()
            if ledger.fits(ledger.shape(job.id), node)
        ]
        if sum(job.pending for job in waiting) != len(self._stage.pending()):
            faults.append("the import miscounts the Pending pods")
        return Finding("pending pods", "fit nowhere in the model", tuple(faults))

    def _watch(self):
        apps = [app for app in self._scenario.apps if app.budget]
        self._stage.audit.start([(app.name, {app.name}, app.least_healthy()) for app in apps])
        return self._stage.audit

    def _carry_out(self, name, dump, *arguments):
        """Run the script of an `ok`. The service command notes what is still on its node."""
        script, left = self._folder / f"{name}.sh", self._folder / f"{name}-left.txt"
        script.write_text(self._drain(dump, *arguments, "--emit", "kubectl"))
        left.write_text("")
        listing = shlex.join([*self._kubectl, "get", "pods", "-A", "-o", f"jsonpath={_OWNERS}"])
        service = f'{listing} --field-selector="spec.nodeName=$0" >>{shlex.quote(str(left))}'
        settings = {
            "KUBECTL": " ".join(self._kubectl),
            "CLUSTERCTL": " ".join(CLUSTERCTL),
            "DRAIN_TIMEOUT": "60",
            "POLL_SECONDS": "0.7",
        }
        audit = self._watch()
        status, log = self._logged(name, ["bash", script, "bash", "-c", service], settings)
        self._stage.settle(self._scenario)
        (self._folder / f"{name}-events.txt").write_text("".join(audit.journal))
        faults = [
            *sorted(audit.broken),
            *(f"{name_of(pod)} is Pending" for pod in self._stage.pending()),
            *(f"{pod} was preempted" for pod in sorted(audit.preempted)),
        ]
        if set(left.read_text().split()) - {"DaemonSet"}:
            faults.append("a node was serviced with pods on it")
        if status and (_REFUSED not in log or name == "wave"):
            faults.append(f"the script exited with {status}")
        stop = "stopped at its own check between waves" if _REFUSED in log else "stopped"
        outcome = stop if status else "carried out"
        return Finding(f"ok, {name}", outcome, tuple(faults), audit.evictions)

    def _try_anyway(self, machines):
        """A `fail` is borne out if a plain drain hangs, strands a pod or preempts a bystander."""
        audit = self._watch()
        command = [*self._kubectl, "drain", "--ignore-daemonsets", "--timeout=8s", *machines]
        # A slow drain is not a hung one: go on for as long as it gets pods out.
        while True:
            before = audit.evictions
            status, _ = self._logged("fail", command, {})
            self._stage.settle(self._scenario)
            if self._stage.pending():
                return Finding("fail", "left pods Pending")
            if audit.preempted:
                return Finding("fail", "preempted other pods")
            if not status:
                return Finding("fail", "worked", (f"kubectl drained {' '.join(machines)}",))
            if audit.evictions == before:
                return Finding("fail", "hung")

    def _logged(self, name, command, settings):
        path = self._folder / f"{name}.log"
        with path.open("w") as log:
            done = subprocess.run(command, stdout=log, stderr=log, env=os.environ | settings)
        return done.returncode, path.read_text()


def _moves(result):
    return sum(len(step) for wave in result["waves"] for step in wave["steps"])
