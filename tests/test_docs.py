"""The manual's links lead somewhere, its commands exist as written, and its pipelines compile."""

import inspect
import re
import runpy
import shlex

import pytest
import typer.main

from opship.cli.main import application
from opship.pipelines.parameters import PipelineSettings
from opship.serving import flag_parser
from tests.generated import commands
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")), *sorted((ROOT / "examples").rglob("README.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "code", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_guide():
    readme, guides = (ROOT / "README.md").read_text(), [*ROOT.glob("docs/*.md"), *ROOT.glob("docs/tutorials/*.md")]
    assert [page.name for page in guides if f"({page.relative_to(ROOT)})" not in readme] == []


def test_every_commands_help_ends_with_an_example_of_it():
    # The reference shows them, so their flags are checked with its own.
    assert [
        words for words, command in commands() if f"\n\nExample: {words}" not in inspect.cleandoc(command.help)
    ] == []


@each_page
def test_every_command_has_the_flags_and_keys_that_are_shown(page):
    script = "\n".join(blocks(page, "sh")).replace("\\\n", " ")
    for line in re.findall(r"(?:^|[|&] )(?:\.venv/bin/)?opship ([^|\n]*)", script, re.MULTILINE):
        command, words = typer.main.get_command(application([])), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        flags = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
        if command.name == "serve":
            flags |= set(re.findall(r"--[\w-]+", flag_parser("").format_help()))
        assert {word.partition("=")[0] for word in words if re.match(r"--?[a-zA-Z]", word)} <= flags | {
            "--json",
            "--verbose",
        }, line
        own = set(re.findall(r"(\w+): \w+ = ", "".join(blocks(page, "python")))) if ".py" in line else set()
        assert set(re.findall(r"--set '?(\w+)", line)) <= PipelineSettings.model_fields.keys() | own, line


@pytest.mark.slow
def test_the_pipelines_of_the_reuse_page_compile(tmp_path):
    pages = (ROOT / "docs" / name for name in ("reuse.md", "reference/pipelines.md", "tuning.md"))
    (tmp_path / "page.py").write_text("\n".join(block for page in pages for block in blocks(page, "python")))
    defined = runpy.run_path(str(tmp_path / "page.py"))
    assert {"build-and-train", "validate-and-release"} < set(defined["mine"].pipeline_spec.root.dag.tasks)
    assert "export-model" in defined["bundle_a_saved_model"].pipeline_spec.root.dag.tasks
