PYTHON ?= python3.11
VENV := .venv
BIN := $(VENV)/bin

.PHONY: typecheck

# mypy cannot follow the mapping of folders to packages, so it reads a tree of links laid out as installed.
typecheck:
	rm -rf build/typed && mkdir -p build/typed/opship
	ln -sr core/*.py cli components images kernels pipelines build/typed/opship/
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p opship
