import ast
import os
import re
import sys
from importlib import metadata

import pytest
from packaging.version import Version

from opship.core.errors import OpshipError, UsageError
from opship.images.builder import build_images
from opship.images.context import context_digest, installed_pins, serving_context, tasks_context, write_context
from opship.images.engine import find_engine, pushed_digest
from opship.images.record import repository_address
from tests.support import run


def pins(context):
    lines = (context["tensorflow.txt"] + context["requirements.txt"]).decode().splitlines()
    return dict(line.split("==") for line in lines)


def test_both_images_pin_the_installed_tensorflow_as_the_cpu_wheel_and_serving_has_no_kfp(tmp_path):
    tasks, serving = pins(tasks_context(tmp_path / "absent.txt")), pins(serving_context())
    assert tasks["tensorflow-cpu"] == serving["tensorflow-cpu"] == metadata.version("tensorflow")
    assert serving.items() <= tasks.items()
    assert {"kfp", "ninja", "google-cloud-aiplatform"} <= tasks.keys() - serving.keys()
    assert {"pytest", "scikit-learn", "scipy"}.isdisjoint(tasks)


def test_both_images_end_as_a_user_whose_number_shows_kubernetes_that_it_is_not_root(tmp_path):
    for context in (tasks_context(tmp_path / "absent.txt"), serving_context()):
        assert re.findall(rb"(?m)^USER (.*)", context["Dockerfile"])[-1] == b"10001"


def test_the_serving_image_lists_every_package_that_its_code_imports():
    context, distributions = serving_context(), metadata.packages_distributions()
    imported = set()
    for tree in (ast.parse(content) for name, content in context.items() if name.endswith(".py")):
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = [node.module] if isinstance(node, ast.ImportFrom) else [one.name for one in node.names]
                imported |= {module.partition(".")[0] for module in modules}
    listed = {name.replace("-", "_") for name in pins(context)}
    for module in imported - {"opship", "tensorflow", *sys.stdlib_module_names}:
        assert listed & {name.lower().replace("-", "_") for name in distributions[module]}, module


def test_the_contexts_hold_a_package_that_imports_and_serving_holds_only_the_server(tmp_path):
    assert not [name for name in serving_context() if name.startswith(("opship/components", "opship/kernels"))]
    previous = os.umask(0o077)
    try:
        write_context(tasks_context(tmp_path / "absent.txt"), tmp_path)
    finally:
        os.umask(previous)
    assert all(path.stat().st_mode & 0o004 for path in tmp_path.rglob("*"))
    assert (tmp_path / "opship/kernels/include/opship/op.h").is_file()
    found = run([sys.executable, "-S", "-c", "import opship.images as i; print(i.__file__)"], cwd=tmp_path).stdout
    assert found.startswith(str(tmp_path))


def test_a_projects_requirements_change_the_tasks_image_and_cannot_move_tensorflow(tmp_path):
    file = tmp_path / "requirements.txt"
    before = context_digest(tasks_context(file))
    file.write_text("pandas>=2  # see ./notes\n--extra-index-url https://example.com/simple\n")
    context = tasks_context(file)
    assert context_digest(context) != before
    assert context["project-requirements.txt"] == file.read_bytes()
    assert f"tensorflow=={metadata.version('tensorflow')}" in context["constraints.txt"].decode().splitlines()


def test_opship_is_left_out_of_a_projects_requirements(tmp_path):
    file = tmp_path / "requirements.txt"
    file.write_text("opship @ file:///src/opship\nOpship==0.1.0 \\\n  --hash=sha256:00\nopship-extras\n")
    assert tasks_context(file)["project-requirements.txt"].split() == [b"opship-extras"]


@pytest.mark.parametrize("line", ["-r base.txt", "-e .", "./vendor/a.whl", "a @ file:///a", "--constraint=c.txt"])
def test_a_requirement_that_is_a_local_file_is_refused_with_its_line(tmp_path, line):
    (tmp_path / "requirements.txt").write_text(f"six\n{line}\n")
    with pytest.raises(UsageError, match=r"requirements\.txt:2: "):
        tasks_context(tmp_path / "requirements.txt")


def test_pins_follow_extras_and_markers_and_name_what_is_missing():
    assert "grpcio" not in installed_pins(["google-api-core", "absent; python_version < '3'"])
    assert "grpcio" in installed_pins(["google-api-core[grpc]"])
    with pytest.raises(OpshipError, match="opship needs absent"):
        installed_pins(["absent"])


def test_an_engine_that_does_not_answer_is_passed_over(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "docker").write_text("#!/bin/sh\necho No daemon >&2; exit 1\n")
    (tmp_path / "docker").chmod(0o755)
    with pytest.raises(OpshipError, match="docker failed: No daemon podman is not installed"):
        find_engine()
    (tmp_path / "podman").symlink_to("/bin/true")
    assert find_engine().name == "podman"
    with pytest.raises(UsageError, match="expected docker or podman"):
        find_engine("rkt")


def test_dockers_digest_is_read_from_what_it_prints():
    assert pushed_digest(f"5f70bf18: Pushed\nabc: digest: sha256:{'c' * 64} size: 528\n") == f"sha256:{'c' * 64}"
    with pytest.raises(OpshipError, match="did not print its digest"):
        pushed_digest("5f70bf18: Pushed\n")


def test_a_repository_is_a_name_in_the_projects_registry_or_a_full_address(tmp_path):
    assert repository_address("ml", "corp.com:p", "us-east1") == "us-east1-docker.pkg.dev/corp.com/p/ml"
    assert repository_address("localhost:5000/ml/", "p", "us-east1") == "localhost:5000/ml"
    with pytest.raises(UsageError, match="is not a repository"):
        build_images(tmp_path, push_to="https://example.com/ml")


@pytest.mark.slow
def test_images_for_a_gpu_have_the_cuda_wheel_and_its_libraries_and_only_the_tasks_image_has_nvcc(tmp_path):
    tasks, serving = tasks_context(tmp_path / "absent.txt", gpu=True), serving_context(gpu=True)
    assert "tensorflow-cpu" not in pins(serving)
    assert tasks["cuda.txt"] == serving["cuda.txt"]
    cuda = dict(line.split("==") for line in tasks["cuda.txt"].decode().split())
    assert cuda["tensorflow[and-cuda]"] == pins(serving)["tensorflow"]
    assert Version(cuda["nvidia-cudnn-cu12"]) < Version("9.11"), "That one has no kernels for the P4 and the V100."
    found = [
        (b"cuda.txt" in one["Dockerfile"], b"CUDACXX" in one["Dockerfile"])
        for one in (tasks, serving, serving_context())
    ]
    assert found == [(True, True), (True, False), (False, False)]
