"""A compiled YAML holds its components' source, so all that those bodies import must stay importable."""

import ast

import yaml

from tests.promises.releases import CURRENT


def import_statements(path):
    for document in yaml.load_all(path.read_text(), yaml.CSafeLoader):
        for executor in document.get("deploymentSpec", {}).get("executors", {}).values():
            for node in ast.walk(ast.parse(executor["container"]["command"][-1])):
                if isinstance(node, ast.Import | ast.ImportFrom) and "opship" in (statement := ast.unparse(node)):
                    yield statement


def test_every_import_in_a_released_yaml_resolves_in_a_task(release):
    files = [*release.tree.glob("pipelines/*.yaml"), *release.tree.glob("components/*/component.yaml")]
    statements = {file: list(import_statements(file)) for file in files}
    assert len(files) >= 11
    assert all(statements.values())
    # A process for each component, since one body's imports could make another's work.
    bodies = {tuple(found) for file, found in statements.items() if file.name == "component.yaml"}
    assert {one for found in statements.values() for one in found} == {one for body in bodies for one in body}
    for body in sorted(bodies):
        assert CURRENT.program("imports.py", *body, env={"_KFP_RUNTIME": "true"}) == {}
