"""The docs and the samples stay true."""

import contextlib
import re
import shlex
import shutil
import subprocess
import sys

import click
import pytest

import clusterctl
from clusterctl_cli.main import COMMANDS, cli
from docs.generate import DOCS, pages
from support.cli import ROOT, SAMPLES, run

PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
SAMPLE_FILES = sorted(path for path in SAMPLES.rglob("*") if path.is_file())
SHELL = 'clusterctl() { "$0" -m clusterctl_cli "$@"; }; set -o pipefail; '


def commands_in(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [line.strip() for line in lines if re.search(r"(^\s*|\| )clusterctl \S", line)]


def commands_of(path):
    text = path.read_text("utf-8")
    if path.suffix == ".md":
        return commands_in("\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)))
    return commands_in("\n".join(re.findall(r"^#  +(.*)", text, re.MULTILINE)))


def status_of(line):
    words = shlex.split(line, comments=True)
    if words[0] == "clusterctl" and not {"|", ">", "<", "&&", "||"} & set(words):
        return run(*words[1:]).status
    return subprocess.run(
        ["bash", "-c", SHELL + line, sys.executable], capture_output=True
    ).returncode


def run_all(lines, folder):
    shutil.copytree(SAMPLES, folder / SAMPLES.name)
    (folder / "tests").symlink_to(ROOT / "tests")
    with contextlib.chdir(folder):
        for line in lines:
            expected = re.search(r"# exit (\d+)", line)
            assert status_of(line) == (int(expected[1]) if expected else 0), line


@pytest.mark.parametrize(
    "path", [path for path in (*PAGES, *SAMPLE_FILES) if commands_of(path)], ids=lambda p: p.name
)
def test_every_command_shown_runs(path, tmp_path):
    run_all(commands_of(path), tmp_path)


def test_every_sample_is_used_by_a_command():
    shown = " ".join(line for path in (*PAGES, *SAMPLE_FILES) for line in commands_of(path))
    assert [p.name for p in SAMPLE_FILES if p.name not in shown and p.suffix != ".md"] == []


def test_the_starter_runs_the_commands_that_it_suggests(tmp_path):
    (tmp_path / "cluster.yaml").write_text(run("init").out)
    lines = commands_of(tmp_path / "cluster.yaml")
    assert lines
    run_all(lines, tmp_path)


def all_commands(command, path=()):
    yield path
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from all_commands(command.get_command(context, name), (*path, name))


@pytest.mark.parametrize("path", list(all_commands(cli)), ids=" ".join)
def test_help_has_an_example(path):
    outcome = run(*path, "--help")
    assert outcome.status == 0
    assert re.search(rf"Example:\n.*clusterctl {' '.join(path)}", outcome.out, re.DOTALL)


def test_the_generated_pages_are_current():
    for name, text in pages().items():
        written = (DOCS / name).read_text("utf-8")
        assert sorted(re.findall(r"--[\w-]+|\w+", written)) == sorted(
            re.findall(r"--[\w-]+|\w+", text)
        ), "run: python -m docs.generate"


def test_every_command_has_a_guide():
    guides = " ".join(page.read_text("utf-8") for page in PAGES if page.name != "reference.md")
    assert [name for name in COMMANDS if f"clusterctl {name}" not in guides] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", ["library.md", "gateway.md"])
def test_the_python_examples_run(page):
    (example,) = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert "assert" in example
    assert "clusterctl." not in " ".join(re.findall(r"from (\S+)", example)), "a private module"
    with contextlib.chdir(ROOT):
        exec(example, {})


def test_the_public_api_is_what_the_library_page_lists():
    rows = re.findall(r"^\| (`.*?) \|", (DOCS / "library.md").read_text("utf-8"), re.MULTILINE)
    listed = {name for row in rows for name in re.findall(r"`(\w+)", row)}
    assert set(clusterctl.__all__) == listed | {"Loaded", "PlanError", "Portion", "Selector"}
    assert all(callable(getattr(clusterctl, name)) for name in clusterctl.__all__)
