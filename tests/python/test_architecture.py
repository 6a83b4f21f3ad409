"""Imports run one way, as docs/architecture.md says."""

import ast
from pathlib import Path

import ctpnet

PACKAGE = Path(ctpnet.__file__).parent
LAYERS = (
    {"__init__", "__main__", "cli", "commands", "api", "r_interface"},
    {"evaluation", "explain", "joint"},
    {"training", "pl", "report"},
    {"model"},
    {"denoising"},
    {"inputs", "outputs", "stats", "external", "errors", "runtime"},
)
DEPTH = {part: depth for depth, parts in enumerate(LAYERS) for part in parts}


def imports():
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield part, node.module.split(".")
            elif isinstance(node, ast.Import):
                yield from ((part, alias.name.split(".")) for alias in node.names)


def test_no_part_imports_from_above():
    upward = {
        (part, name[1])
        for part, name in imports()
        if name[0] == "ctpnet" and len(name) > 1 and DEPTH[name[1]] < DEPTH[part]
    }
    assert not upward


def test_only_external_imports_rpy2_and_scvi():
    assert {part for part, name in imports() if name[0] in ("rpy2", "scvi")} == {"external"}
