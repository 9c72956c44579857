"""The fake's Model Registry."""

import itertools
import re

from google.cloud.aiplatform_v1 import types

from tests.fakes.vertex.api import as_plain_json, check_display_name, check_labels, copy_of, require

_ID = r"[^/:@]+"
_METRICS = {
    "classification": {"auPrc", "auRoc", "logLoss", "confusionMatrix", "confidenceMetrics"},
    "regression": {"rootMeanSquaredError", "meanAbsoluteError", "meanAbsolutePercentageError", "rSquared"},
}
_MANAGED = "gs://caip-tenant-artifacts"


class Models:
    def __init__(self, fake):
        self._fake = fake
        self.versions = {}
        """Model id -> version id -> Model."""
        self.artifacts = {}
        """(model id, version id) -> the copy that was made at upload."""
        self.evaluations = {}
        """(model id, version id) -> what was imported, duplicates and all."""
        self._counters, self._model_labels = {}, {}
        fake.route("POST", "models:upload", "UploadModel", self._upload)
        fake.route("GET", "models", "ListModels", self._list)
        fake.route("GET", f"models/({_ID}(?:@{_ID})?)", "GetModel", lambda r: self._shown(self.resolve(r.groups[0])))
        fake.route("GET", f"models/({_ID}):listVersions", "ListModelVersions", self._list_versions)
        fake.route("POST", f"models/({_ID})@(\\d+):mergeVersionAliases", "MergeVersionAliases", self._merge_aliases)
        fake.route("DELETE", f"models/({_ID})@({_ID}):deleteVersion", "DeleteModelVersion", self._delete_version)
        fake.route("DELETE", f"models/({_ID})", "DeleteModel", self._delete)
        evaluations = f"models/({_ID}(?:@{_ID})?)/evaluations"
        fake.route("GET", evaluations, "ListModelEvaluations", self._list_evaluations)
        fake.route("POST", f"{evaluations}:import", "ImportModelEvaluation", self._import_evaluation)

    def resolve(self, reference):
        """The version that `id`, `id@version` or `id@alias` names."""
        model_id, _, wanted = reference.partition("@")
        versions = self.versions.get(model_id, {}).values()
        found = [v for v in versions if (wanted or "default") in (v.version_id, *v.version_aliases)]
        require(found, f"The Model {reference} does not exist.", "NOT_FOUND")
        return found[0]

    def _shown(self, version):
        """A reply merges the model's labels, which are those of its first upload, with the version's."""
        shown = copy_of(version)
        shown.labels = {**self._model_labels[_model_id(version)], **version.labels}
        return shown

    def _upload(self, request):
        upload = request.parse(types.UploadModelRequest)
        model = upload.model
        self._check(model)
        if upload.parent_model:
            require(not upload.model_id, "model_id and parent_model cannot both be set.")
            model_id = _model_id(self.resolve(self._fake.relative(upload.parent_model).removeprefix("models/")))
        else:
            model_id = upload.model_id or str(1000 + len(self.versions))
            require(not upload.model_id or re.fullmatch(r"[a-z_][a-z0-9_-]{0,62}", model_id), "Invalid model_id.")
            taken = model_id in self.versions or self._fake.operations.is_busy(self._name(model_id))
            require(not taken, f"The Model {model_id} already exists.", "ALREADY_EXISTS")
        return self._fake.operations.start("UploadModel", self._name(model_id), lambda: self._add(model_id, model))

    def _check(self, model):
        check_display_name(model.display_name)
        check_labels(model.labels)
        for alias in model.version_aliases:
            _check_alias(alias)
        container = model.container_spec
        registry = f"{self._fake.region}-docker.pkg.dev/"
        # The registry of a test that really pushes its images is on loopback.
        require(container.image_uri.startswith((registry, "127.0.0.1:", "localhost:")), f"Images must be in {registry}")
        require(not any(entry.name.startswith("AIP_") for entry in container.env), "The prefix AIP_ is reserved.")
        require(container.deployment_timeout is None or container.deployment_timeout.total_seconds() <= 7200, "Timeout")
        require(not model.artifact_uri or model.artifact_uri.startswith("gs://"), "artifact_uri must be a gs:// URI.")

    def _add(self, model_id, model):
        storage = self._fake.storage
        files = storage.contents(model.artifact_uri) if model.artifact_uri else {}
        require(files or not model.artifact_uri, f"There are no files under {model.artifact_uri}.", "NOT_FOUND")
        model.name = self._name(model_id)
        model.version_id = str(next(self._counters.setdefault(model_id, itertools.count(1))))
        model.version_create_time = self._fake.timestamp()
        model.supported_deployment_resources_types = [types.Model.DeploymentResourcesType.DEDICATED_RESOURCES]
        copy = f"{_MANAGED}/{model_id}/{model.version_id}" if files else ""
        self.artifacts[model_id, model.version_id] = copy
        for name, content in files.items():
            storage.put(f"{copy}/{name}", content)
        aliases = [*model.version_aliases, *([] if model_id in self.versions else ["default"])]
        self._model_labels.setdefault(model_id, dict(model.labels))
        self.versions.setdefault(model_id, {})[model.version_id] = model
        for alias in aliases:
            self._give_alias(model, alias)
        return types.UploadModelResponse(model=model.name, model_version_id=model.version_id)

    def _list(self, request):
        require("filter" not in request.query, "This fake does not filter.")
        page, token = request.page([self._shown(self.resolve(name)) for name in self.versions], self._fake.page_size)
        return types.ListModelsResponse(models=page, next_page_token=token)

    def _list_versions(self, request):
        require("filter" not in request.query, "This fake does not filter.")
        newest_first = list(self.versions[_model_id(self.resolve(request.groups[0]))].values())[::-1]
        page, token = request.page(newest_first, self._fake.page_size)
        shown = [self._shown(version) for version in page]
        for version in shown:
            version.name += f"@{version.version_id}"
        return types.ListModelVersionsResponse(models=shown, next_page_token=token)

    def _merge_aliases(self, request):
        version = self.resolve("@".join(request.groups))
        aliases = request.parse(types.MergeVersionAliasesRequest).version_aliases
        require(aliases, "version_aliases is required.")
        for alias in aliases:
            _check_alias(alias.removeprefix("-"))
            require(alias != "-default", "There must always be a default version.")
            # Whether an absent alias may be removed is not documented, so it may not.
            require(alias[0] != "-" or alias[1:] in version.version_aliases, f"The version has no alias {alias[1:]}.")
        for alias in aliases:
            if alias.startswith("-"):
                version.version_aliases.remove(alias[1:])
            else:
                self._give_alias(version, alias)
        return self._shown(version)

    def _give_alias(self, version, alias):
        for other in self.versions[_model_id(version)].values():
            other.version_aliases = [name for name in other.version_aliases if name != alias]
        version.version_aliases.append(alias)

    def _delete_version(self, request):
        version = self.resolve("@".join(request.groups))
        versions = self.versions[request.groups[0]]
        require(len(versions) > 1, "The only version cannot be deleted.", "FAILED_PRECONDITION")
        require(not self._fake.endpoints.is_deployed(version), "The version is deployed.", "FAILED_PRECONDITION")
        del versions[version.version_id]
        if "default" in version.version_aliases:
            self._give_alias(list(versions.values())[-1], "default")
        return self._fake.operations.start("DeleteModelVersion", version.name, lambda: None)

    def _delete(self, request):
        versions = self.versions[_model_id(self.resolve(request.groups[0]))].values()
        require(not any(map(self._fake.endpoints.is_deployed, versions)), "It is deployed.", "FAILED_PRECONDITION")
        del self.versions[request.groups[0]]
        return self._fake.operations.start("DeleteModel", self._fake.parent, lambda: None)

    def _evaluations_of(self, request):
        version = self.resolve(request.groups[0])
        return self.evaluations.setdefault((_model_id(version), version.version_id), [])

    def _list_evaluations(self, request):
        page, token = request.page(self._evaluations_of(request), self._fake.page_size)
        return types.ListModelEvaluationsResponse(model_evaluations=page, next_page_token=token)

    def _import_evaluation(self, request):
        evaluation = request.parse(types.ImportModelEvaluationRequest).model_evaluation
        schema = re.fullmatch(
            r"gs://google-cloud-aiplatform/schema/modelevaluation/(\w+)_metrics_1.0.0.yaml",
            evaluation.metrics_schema_uri,
        )
        metrics = as_plain_json(evaluation).get("metrics", {})
        require(schema and metrics.keys() <= _METRICS[schema[1]], f"Unknown fields among {sorted(metrics)}.")
        require(
            all(isinstance(row, list) for row in metrics.get("confusionMatrix", {}).get("rows", ())), "Invalid rows."
        )
        self._evaluations_of(request).append(evaluation)
        return evaluation

    def _name(self, model_id):
        return f"{self._fake.parent}/models/{model_id}"


def _model_id(version):
    return version.name.rpartition("/")[2]


def _check_alias(alias):
    require(re.fullmatch(r"[a-z][a-z0-9-]{0,126}[a-z0-9]", alias), f"Invalid alias {alias!r}.")
