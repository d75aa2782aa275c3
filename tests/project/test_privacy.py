"""No package uses another's private names. The import linter holds the packages' order."""

import ast
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def package_of(path):
    top, second = path.removesuffix(".py").split("/")[:2]
    return top if top != "cilo_torch" else {"_commands": "cli"}.get(second, second)


def members(nodes):
    """The names of a file's classes, in lower case, and the private names that they define."""
    for kind in (node for node in nodes if isinstance(node, ast.ClassDef)):
        yield kind.name.lower()
        for statement in kind.body:
            if isinstance(statement, ast.FunctionDef):
                yield statement.name
            else:
                yield from (node.id for node in ast.walk(statement) if isinstance(node, ast.Name))
        for node in ast.walk(kind):
            is_stored = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if is_stored and getattr(node.value, "id", None) == "self":
                yield node.attr


def dotted_names(node):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        return [f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names]
    return []


def is_private_import(name, path):
    top, *parts = name.split(".")
    if top != "cilo_torch" or not parts:
        return not top  # A relative import would escape this check.
    target = package_of(f"{top}/{parts[0]}")
    if target == package_of(path):
        return False
    is_common_helper = is_private(target) and path.startswith("cilo_torch/")
    return any(map(is_private, parts[is_common_helper:]))


def private_attribute(node):
    """The object's own last name, and the attribute."""
    match node:
        case ast.Attribute(owner, name) | ast.Call(
            ast.Name("getattr" | "setattr" | "hasattr"), [owner, ast.Constant(str(name)), *_]
        ) if is_private(name):
            return ast.unparse(owner).rpartition(".")[2], name


def trespasses(sources):
    """Types are unknown here, so an attribute belongs to the packages that define its name.

    Where this package defines the name too, an object that is named after a class decides.
    """
    files = {path: list(ast.walk(ast.parse(text))) for path, text in sources.items()}
    owners = defaultdict(set)
    for path, nodes in files.items():
        for name in members(nodes):
            owners[name].add(package_of(path))
    for path, nodes in files.items():
        own = package_of(path)
        imported = {name for node in nodes for name in dotted_names(node)}
        yield from ((path, name) for name in imported if is_private_import(name, path))
        for owner, name in filter(None, map(private_attribute, nodes)):
            likely = owners[name] & owners[owner] or owners[name]
            if owner == "self":  # It can inherit only from what this file imports.
                likely = likely & {own, *(part for each in imported for part in each.split("."))}
            if (likely and own not in likely) or (
                f"cilo_torch.{owner}" in imported and owner != own
            ):
                yield path, f"{owner}.{name}"


def test_no_package_uses_the_private_names_of_another():
    paths = [*ROOT.glob("cilo_torch/**/*.py"), *ROOT.glob("experiments/**/*.py")]
    sources = {path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in paths}
    assert len(sources) > 100
    assert [*trespasses(sources)] == []


def test_no_module_imports_from_a_package_that_holds_it():
    """That is a circle too, but the import linter sees only those among siblings."""
    for path in ROOT.glob("cilo_torch/**/*.py"):
        if path.name == "__init__.py":
            continue
        nodes = ast.walk(ast.parse(path.read_text("utf-8")))
        for name in (name for node in nodes for name in dotted_names(node)):
            target = ROOT.joinpath(*name.split("."))
            if name.startswith("cilo_torch.") and not name.endswith("__version__"):
                source = target if target.is_dir() else target.parent
                is_module = target.with_suffix(".py").exists()
                assert is_module or source not in path.parents, (path, name)


LIBRARY = {
    "cilo_torch/oracles/_base.py": """
class Oracle:
    _is_open = False
    def __init__(self): self._naming = None
    def _solve(self): ...
""",
    "cilo_torch/losses/_base.py": "class Loss:\n def _solve(self): ...",
}


@pytest.mark.parametrize(
    ("path", "line", "is_allowed"),
    [
        ("cilo_torch/losses/_a.py", "from cilo_torch.oracles._base import Oracle", False),
        ("cilo_torch/losses/_a.py", "from cilo_torch.oracles import _base", False),
        ("cilo_torch/losses/_a.py", "import cilo_torch.oracles._base", False),
        ("cilo_torch/losses/_a.py", "from ..oracles._base import Oracle", False),
        ("cilo_torch/losses/_a.py", "from cilo_torch._commands import fit", False),
        ("cilo_torch/losses/_a.py", "from cilo_torch import oracles; oracles._base", False),
        ("cilo_torch/losses/_a.py", "other._naming = None", False),
        ("cilo_torch/losses/_a.py", "getattr(other, '_is_open', None)", False),
        ("cilo_torch/losses/_a.py", "self.oracle._solve()", False),
        ("cilo_torch/losses/_a.py", "from cilo_torch.oracles import Oracle; self._naming", False),
        ("experiments/a.py", "loss._solve()", False),
        ("experiments/a.py", "from cilo_torch._files import replacing", False),
        ("cilo_torch/losses/_a.py", "loss._solve(); row._replace()", True),
        ("cilo_torch/losses/_a.py", "from cilo_torch._files import replacing", True),
        ("cilo_torch/oracles/_a.py", "from cilo_torch.oracles._base import Oracle", True),
        ("cilo_torch/cli.py", "from cilo_torch._commands.parser import run_command", True),
    ],
)
def test_the_check_tells_what_is_private(path, line, is_allowed):
    assert len([*trespasses(LIBRARY | {path: line})]) == (not is_allowed)
