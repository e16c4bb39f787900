"""Hashing the code that a function can run: its module, and the CueGate and user modules that it imports.

Comments, docstrings, formatting and installed libraries do not affect the hash.
"""

import ast
import functools
import importlib.util
import sys
import sysconfig
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path

from cuegate_assets.common.errors import UsageError
from cuegate_assets.common.hashing import compute_digest

_ROOT_PACKAGE = __name__.partition(".")[0]
_LIBRARY_DIRECTORIES = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def compute_code_version(*functions: Callable[..., object]) -> str:
    """Return a hash of the names of `functions`, their modules and those modules' transitive imports."""
    hashes: dict[str, str] = {}
    for function in functions:
        module = sys.modules[function.__module__]
        if not getattr(module, "__file__", None):
            raise UsageError(
                f"Function {function.__name__!r} has no source file, so changes to its code cannot be detected. "
                "Define it in a .py file."
            )
        packages = (_ROOT_PACKAGE, module.__name__.partition(".")[0])
        pending_modules = [(module.__name__, Path(str(module.__file__)), module.__package__ or "")]
        while pending_modules:
            name, path, package = pending_modules.pop()
            if name not in hashes:
                hashes[name], imported_specs = _hash_module_and_list_imports(path, package, packages)
                pending_modules += [(spec.name, Path(str(spec.origin)), spec.parent or "") for spec in imported_specs]
    return compute_digest([function.__name__ for function in functions], sorted(hashes.values()))[:16]


@functools.cache  # Later edits to the file do not affect the code that this process has loaded.
def _hash_module_and_list_imports(
    path: Path, package: str, tracked_packages: tuple[str, ...]
) -> tuple[str, list[ModuleSpec]]:
    """Return the hash of the module at `path`, and its imports. The hash covers sibling files such as `page.html`."""
    tree = ast.parse(path.read_bytes())
    imports = []
    for node in _walk_ast_statements(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            imports.append(node)
        elif isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = node.body[1:] if ast.get_docstring(node) is not None else node.body
    page_files = [path.with_suffix(suffix) for suffix in (".html", ".css", ".js")]
    module_hash = compute_digest(ast.unparse(tree), [file.read_text("utf-8") for file in page_files if file.exists()])
    modules = [spec for node in imports for spec in _resolve_non_library_imports(node, package, tracked_packages)]
    return module_hash, [spec for spec in modules if (spec.origin or "").endswith(".py")]


def _walk_ast_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yield `node` and the statements under it. Unlike `ast.walk`, skip expressions, which are most of the nodes."""
    yield node
    for field in ("body", "orelse", "finalbody", "handlers", "cases"):
        for child in getattr(node, field, ()):
            yield from _walk_ast_statements(child)


def _resolve_non_library_imports(
    node: ast.Import | ast.ImportFrom, package: str, tracked_packages: tuple[str, ...]
) -> Iterator[ModuleSpec]:
    """Yield the modules that the import statement `node` loads, excluding libraries."""
    if isinstance(node, ast.Import):
        yield from filter(None, (_find_non_library_module_spec(alias.name, tracked_packages) for alias in node.names))
    elif parent := _find_non_library_module_spec(
        importlib.util.resolve_name("." * node.level + (node.module or ""), package), tracked_packages
    ):
        for alias in node.names:  # either a submodule or an attribute of `parent`
            is_package = parent.submodule_search_locations is not None
            submodule = (
                _find_non_library_module_spec(f"{parent.name}.{alias.name}", tracked_packages) if is_package else None
            )
            yield submodule or parent


@functools.cache
def _find_non_library_module_spec(name: str, tracked_packages: tuple[str, ...]) -> ModuleSpec | None:
    top_level_name = name.partition(".")[0]
    if top_level_name not in tracked_packages and _is_stdlib_or_third_party_module(top_level_name):
        return None
    return importlib.util.find_spec(name)


@functools.cache
def _is_stdlib_or_third_party_module(name: str) -> bool:
    spec = None if name in sys.stdlib_module_names else importlib.util.find_spec(name)
    if spec is None:
        return True
    module_path = Path(spec.origin or next(iter(spec.submodule_search_locations or [])))
    return "site-packages" in module_path.parts or any(map(module_path.is_relative_to, _LIBRARY_DIRECTORIES))
