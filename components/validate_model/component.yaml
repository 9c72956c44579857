# PIPELINE DEFINITION
# Name: validate-model
# Description: Start the prediction server on a copy of a bundle, and check its recorded answers over HTTP.
# Inputs:
#    bundle: system.Model
#    bundle_digest: str
# Outputs:
#    bundle_digest: str
components:
  comp-validate-model:
    executorLabel: exec-validate-model
    inputDefinitions:
      artifacts:
        bundle:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
          description: The bundle to check.
      parameters:
        bundle_digest:
          description: The digest that the bundle must have.
          parameterType: STRING
    outputDefinitions:
      parameters:
        bundle_digest:
          description: The same digest. A step that takes it from here runs only after
            the check has passed.
          parameterType: STRING
deploymentSpec:
  executors:
    exec-validate-model:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - validate_model
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          export _KFP_RUNTIME=true

          exec python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef validate_model(\n    bundle: Input[Model],\n    bundle_digest:\
          \ str,\n) -> NamedTuple('Outputs', [('bundle_digest', str)]):\n    \"\"\"\
          Start the prediction server on a copy of a bundle, and check its recorded\
          \ answers over HTTP.\n\n    Args:\n        bundle: The bundle to check.\n\
          \        bundle_digest: The digest that the bundle must have.\n\n    Returns:\n\
          \        bundle_digest: The same digest. A step that takes it from here\
          \ runs only after the check has passed.\n    \"\"\"\n    from opship.components.runtime\
          \ import run_task\n\n    return run_task('validate_model', 1, bundle=bundle,\
          \ bundle_digest=bundle_digest)\n\n"
        image: opship-tasks:0.2.0
pipelineInfo:
  name: validate-model
root:
  dag:
    outputs:
      parameters:
        bundle_digest:
          valueFromParameter:
            outputParameterKey: bundle_digest
            producerSubtask: validate-model
    tasks:
      validate-model:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-validate-model
        inputs:
          artifacts:
            bundle:
              componentInputArtifact: bundle
          parameters:
            bundle_digest:
              componentInputParameter: bundle_digest
        taskInfo:
          name: validate-model
  inputDefinitions:
    artifacts:
      bundle:
        artifactType:
          schemaTitle: system.Model
          schemaVersion: 0.0.1
        description: The bundle to check.
    parameters:
      bundle_digest:
        description: The digest that the bundle must have.
        parameterType: STRING
  outputDefinitions:
    parameters:
      bundle_digest:
        description: The same digest. A step that takes it from here runs only after
          the check has passed.
        parameterType: STRING
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
