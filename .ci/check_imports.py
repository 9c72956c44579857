"""Imports run one way: cli > pipelines > components > kernels, images > core."""

import sys

import grimp

_HEIGHTS = {"cli": 4, "pipelines": 3, "components": 2, "kernels": 1, "images": 1, "core": 0}
# What a component's declaration needs. The modules that do a step's work must run without kfp.
_KFP_IN_COMPONENTS = (".component", ".definition", ".artifacts")


def _folder(module: str) -> str:
    name = f"{module}.".split(".")[1]
    return name if name in _HEIGHTS else "core"


def _objection(importer: str, imported: str) -> str:
    source = _folder(importer)
    if imported == "kfp":
        allowed = source == "pipelines" or (source == "components" and importer.endswith(_KFP_IN_COMPONENTS))
        return "" if allowed else "only pipelines and the declarations of components may import kfp"
    if imported.partition(".")[0] != "opship" or (target := _folder(imported)) == source:
        return ""
    if _HEIGHTS[target] >= _HEIGHTS[source]:
        return f"{source} may not import {target}"
    return ""


def _server_objection(importer: str, imported: str) -> str:
    outside = imported.startswith("opship.images.") and not imported.startswith("opship.images.serving")
    return "the server may import core alone" if importer.startswith("opship.images.serving") and outside else ""


def main() -> None:
    graph = grimp.build_graph("opship", include_external_packages=True, cache_dir=None)
    imports = [(module, found) for module in graph.modules for found in graph.find_modules_directly_imported_by(module)]
    problems = [
        f"{importer} imports {imported}: {objection}"
        for importer, imported in sorted(imports)
        if (objection := _objection(importer, imported) or _server_objection(importer, imported))
    ]
    if not any(_folder(importer) == "cli" for importer, _ in imports):
        problems.append("The package was not found in its installed layout. Run this through `make lint`.")
    print("\n".join(problems) or f"All {len(imports)} imports run the right way.")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
