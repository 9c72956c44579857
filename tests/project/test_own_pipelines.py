"""FILE.py[:NAME] in place of a built-in pipeline's name."""

import json
from pathlib import Path

import pytest
from kfp import components

from opship import OpshipError, Project
from opship.pipelines import spec as specs
from opship.project.own.pipeline import open_pipeline
from tests.fakes.vertex.pipelines import check_spec_and_arguments
from tests.project.remote.projects import SERVING_IMAGE, TASKS_IMAGE, VERTEX, record_images, write_project
from tests.support import opship

OURS = """
from kfp import dsl
from opship.components import build_kernels, fingerprint, resolve_live
from opship.pipelines import build_and_train, validate_and_release

print("noise")
train, release = build_and_train(), validate_and_release()

@dsl.component(base_image="other:1")
def deploy_model(): ...

@dsl.pipeline
def mine(target: str, rows: str = "points.csv", epochs: int = 3, threshold: float = 0.5, seeds: list[int] = [1]):
    deploy_model()
    build_kernels(kernels_digest=fingerprint().outputs["kernels_digest"])
    with dsl.ParallelFor(seeds) as seed:
        trained = train(data=rows, eval_data="extra/held.csv", epochs=epochs, seed=seed)
        release(target=target, endpoint="other", bundle=trained.outputs["bundle"])
"""
THEIRS = """
from kfp import dsl

@dsl.component(packages_to_install=["no-such-package"])
def halve(number: int) -> int:
    print("halving", number)
    if number % 2:
        raise ValueError(f"{number} is odd")
    return number // 2

@dsl.component
def total(numbers: list[int]) -> int:
    return int(sum(numbers))

@dsl.component
def add(a: int, b: int, c: int) -> int:
    return a + b + c

@dsl.pipeline
def halves(numbers: list[int]) -> int:
    with dsl.ParallelFor(numbers) as number:
        half = halve(number=number)
    return total(numbers=dsl.Collected(half.output)).output

@dsl.pipeline
def other() -> int:
    one = halve(number=2).output
    with dsl.ParallelFor([10, 20]) as tens:
        with dsl.ParallelFor([100, 300]) as hundreds:
            each = add(a=one, b=tens, c=hundreds)
        row = total(numbers=dsl.Collected(each.output))
    return total(numbers=dsl.Collected(row.output)).output
"""
TEXTS = """
from kfp import dsl
from opship.components import batch_predict, fingerprint

@dsl.component
def show(text: str): ...

@dsl.pipeline
def texts(
    params: str, batch_output: str, column: str = "",
    job: str = dsl.PIPELINE_JOB_NAME_PLACEHOLDER, notes: list[str] = [],
):
    fingerprint(label=column)
    batch_predict(batch_data="new.csv", batch_output=batch_output, target="local")
    show(text=job)
    show(text=params)
    with dsl.ParallelFor(notes) as note:
        show(text=note)
"""


@pytest.fixture
def project(tmp_path):
    record_images(write_project(tmp_path, **VERTEX))
    (tmp_path / "extra").mkdir()
    for name, text in {"ours.py": OURS, "theirs.py": THEIRS, "extra/held.csv": "x,y,label"}.items():
        (tmp_path / name).write_text(text)
    return Project(tmp_path)


def test_a_submitted_pipeline_gets_the_settings_uploads_images_and_cache_rules(project):
    run = project.submit("ours.py", dry_run=True, seeds=[4, 5], threshold=0.7, approval="manual")
    spec, given = run.request["pipelineJob"]["pipelineSpec"], run.parameters
    check_spec_and_arguments(spec, given)
    assert set(run.uploads) == {"kernels", "trainer", "data", "rows", "eval_data_1"}
    assert str(project.path) not in f"{given} {spec}"
    wanted = {
        "epochs": 8,
        "threshold": 0.7,
        "seeds": [4, 5],
        "approval": "manual",
        "target": "vertex",
        "serving_image": SERVING_IMAGE,
    }
    assert {key: given[key] for key in wanted} == wanted
    halves = {task.definition["taskInfo"]["name"]: task.inputs.get("parameters") for task in specs.tasks_of(spec)}
    for key, origin in {"data": "rows", "eval_data": "eval_data_1", "endpoint": "other"}.items():
        assert halves["build-and-train"][key] == halves["validate-and-release"][key]
        assert origin in str(halves["build-and-train"][key])
    tasks = [task for task in specs.tasks_of(spec) if task.container]
    assert {task.container["image"] for task in tasks} == {TASKS_IMAGE, "other:1"}
    uncached = sorted(task.step for task in tasks if not task.definition["cachingOptions"])
    assert list(filter(None, uncached)) == ["deploy_model"] * 2 + ["fingerprint"] * 3 + ["resolve_live"] * 2


def test_compiled_yaml_has_the_settings_as_defaults_and_no_local_path(project):
    opship("compile", "ours.py:mine", "-o", "out.yaml", "--set", "seeds=[7]", cwd=project.path)
    text = (project.path / "out.yaml").read_text()
    defaults = {key: one.get("defaultValue") for key, one in specs.parameters_of(specs.load(text)[0]["root"]).items()}
    assert [defaults[key] for key in ("epochs", "seeds", "rows", "trainer", "target")] == [8, [7], "", "", "vertex"]
    assert str(project.path) not in text
    assert defaults["eval_data_1"] is None


def test_compiled_yaml_does_not_run_without_the_eval_data_that_was_left_out(project):
    project.compile("out.yaml", eval_data="extra/held.csv")
    inputs = components.load_component_from_file(str(project.path / "out.yaml")).required_inputs
    assert inputs == ["eval_data"]


@pytest.mark.slow
def test_ones_own_steps_are_shown_logged_cached_and_blamed_and_install_nothing(project):
    first = project.run("theirs.py:halves", numbers=[2, 8])
    assert (first.status, first.outputs) == ("succeeded", {"Output": 5})
    assert [(step.name, step.state) for step in first.steps] == [("halve", "succeeded")] * 2 + [("total", "succeeded")]
    assert "halving 8" in Path(first.logs, "halve.log").read_text()
    with pytest.raises(OpshipError, match="Step halve failed: ValueError: 3 is odd"):
        project.run("theirs.py:halves", numbers=[8, 3])
    failed, listed = project.runs()
    assert ([step.state for step in failed.steps], failed.status, listed) == (["cached", "failed"], "failed", first)


def test_a_loop_sees_an_earlier_output_and_an_outer_loops_item_as_they_are(project):
    assert project.run("theirs.py:other").outputs == {"Output": 111 + 311 + 121 + 321}


def test_a_placeholder_is_meant_in_the_file_is_text_for_opship_and_is_refused_for_ones_own_steps(project):
    (project.path / "texts.py").write_text(TEXTS)
    opened = open_pipeline("texts.py", [], project.path)
    given = opened.arguments(remote=False) | {"column": "{{$}}", "params": '{"a": "{{$}}"}'}
    sent = opened.escaped(given)
    assert (sent["job"], json.loads(sent["params"])) == ("{{$.pipeline_job_name}}", {"a": "{{$}}"})
    assert [key for key, value in sent.items() if "{{$" in str(value)] == ["job"]
    for key, value in (("job", "{{$}}"), ("notes", ["{{$}}"])):
        with pytest.raises(OpshipError, match=f"{key} is .* a step of your own"):
            opened.escaped(given | {key: value})


def test_answers_may_not_replace_the_projects_data(project):
    (project.path / "texts.py").write_text(TEXTS)
    with pytest.raises(OpshipError, match=r"points\.csv is the project's data"):
        project.run("texts.py", batch_output="points.csv")


@pytest.mark.parametrize(
    ("name", "parameters", "words"),
    [
        ("absent.py", {}, "does not exist"),
        ("rates.py", {}, "defines no pipeline"),
        ("theirs.py", {}, "defines the pipelines halves, other"),
        ("theirs.py:halves", {}, "'numbers' has no default"),
        ("theirs.py:halves", {"number": 1}, "Did you mean 'numbers'"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(project, name, parameters, words):
    with pytest.raises(OpshipError, match=words):
        project.run(name, **parameters)
    assert not (project.path / ".opship").exists()
