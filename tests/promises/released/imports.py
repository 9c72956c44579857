"""Run import statements, as a task's body does, and print those that fail. Usage: imports.py STATEMENT..."""

import json
import sys

failures = {}
for statement in sys.argv[1:]:
    try:
        exec(statement, {})
    except ImportError as error:
        failures[statement] = str(error)
print(json.dumps(failures))
