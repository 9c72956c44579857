"""The manual's links lead somewhere, its commands exist as written, and its pipelines compile."""

import re
import runpy
import shlex

import pytest
import typer.main

from opship.cli.main import application
from opship.pipelines.parameters import PipelineSettings
from opship.serving import flag_parser
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), *sorted((ROOT / "examples").rglob("README.md"))]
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


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme] == []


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
        assert set(re.findall(r"--set '?([a-z_]+)", line)) <= PipelineSettings.model_fields.keys(), line


def test_the_pipelines_of_the_reuse_page_compile(tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(ROOT / "docs" / "reuse.md", "python")))
    defined = runpy.run_path(str(tmp_path / "page.py"))
    assert set(defined["mine"].pipeline_spec.root.dag.tasks) == {"build-and-train", "validate-and-release"}
    assert "export-model" in defined["bundle_a_saved_model"].pipeline_spec.root.dag.tasks
