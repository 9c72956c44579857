"""Runs a run's steps as Kubeflow's launcher does: artifacts are copied in and out, and a step gets no credentials."""

import base64
import json
import shutil
import subprocess
import threading
from types import SimpleNamespace

from google.cloud import aiplatform_v1 as api
from google.protobuf import json_format
from kfp.kubernetes.kubernetes_executor_config_pb2 import KubernetesExecutorConfig

from tests.fakes.cluster.containers import without_credentials
from tests.fakes.kubeflow import as_stored
from tests.fakes.vertex.executor import Executor, _TaskError

_ROOT = "minio://mlpipeline/v2/artifacts"
_STATES = {"NOT_TRIGGERED": "SKIPPED", "SKIPPED": "SUCCEEDED"}


class Launcher(Executor):
    """A `runner` for `FakeKubeflow`. Its API shows no step's outputs, and no error."""

    def __init__(self, cluster, namespace, folder, imports):
        super().__init__(SimpleNamespace(lock=threading.Lock()), folder, imports)
        self._cluster, self._namespace, self.logs = cluster, namespace, []

    def __call__(self, run):
        self._run, spec, job, state = run, run["pipeline_spec"]["pipeline_spec"], api.PipelineJob(), "FAILED"
        try:
            self._run_dag(job, spec, spec["root"], run["runtime_config"]["parameters"], {})
            state = "SUCCEEDED"
        except _TaskError:
            pass
        finally:
            tasks = [(one.task_name, one.state.name) for one in job.job_detail.task_details]
            details = [{"display_name": name, "state": _STATES.get(state, state)} for name, state in tasks]
            run.update(state=state, run_details={"task_details": details})

    def _run_container(self, _job, task_id, component, container, inputs):
        (home := self._folder / str(task_id)).mkdir()
        artifacts = {
            name: {"artifacts": [{"name": name, "type": made["artifactType"], "uri": f"{_ROOT}/{task_id}/{name}"}]}
            for name, made in component.get("outputDefinitions", {}).get("artifacts", {}).items()
        }
        for given in inputs["artifacts"].values():
            _copy(given["artifacts"][0]["uri"], self._folder, home)
        outputs = {"artifacts": artifacts, "outputFile": str(home / "outputs.json")}
        text = json.dumps({"inputs": inputs, "outputs": outputs}).replace("{{$.pipeline_root}}", _ROOT)
        environment = without_credentials() | self._environment | self._variables(component, container)
        ended = subprocess.run(
            [text if word == "{{$}}" else word for word in container["command"] + container["args"]],
            cwd=home,
            env=environment | {"PATH": f"{self._folder / 'bin'}:{environment['PATH']}", "TMPDIR": str(home)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        self.logs.append(ended.stdout)
        ended.check_returncode()
        written = json.loads((home / "outputs.json").read_text())
        for name, listed in written.get("artifacts", {}).items():
            made = listed["artifacts"][0]
            artifacts[name]["artifacts"][0].update(made, metadata=as_stored(made.get("metadata", {})))
            _copy(made["uri"], home, self._folder)
        return {"parameters": written.get("parameterValues", {}), "artifacts": artifacts}

    def _variables(self, component, container):
        """A kubeconfig stands for the token that Kubernetes would mount."""
        executors = self._run["pipeline_spec"]["platform_spec"]["platforms"]["kubernetes"]["deploymentSpec"][
            "executors"
        ]
        pod = json_format.ParseDict(executors[component["executorLabel"]], KubernetesExecutorConfig())
        variables = {one["name"]: one["value"] for one in container.get("env", ())}
        for secret in pod.secret_as_env:
            name = secret.secret_name_parameter.runtime_value.constant.string_value
            data = self._cluster.call("GET", f"/api/v1/namespaces/{self._namespace}/secrets/{name}")["data"]
            keys = [one for one in secret.key_to_env if one.secret_key in data or not secret.optional]
            variables |= {one.env_var: base64.b64decode(data[one.secret_key]).decode() for one in keys}
        variables["KFP_POD_NAME"] = component["executorLabel"]
        fields = {"metadata.labels['pipeline/runid']": self._run["run_id"]}
        variables |= {one.name: fields[one.field_path] for one in pod.field_path_as_env}
        account = self._run.get("service_account") or "default-editor"
        return variables | {"KUBECONFIG": self._cluster.kubeconfig(self._namespace, account)}


def _copy(uri, source, destination):
    """Copy an artifact's files, without their modes or any empty folder."""
    path = source / uri.replace("minio://", "minio/")
    for file in (one for one in [path, *path.rglob("*")] if one.is_file()):
        (copy := destination / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
