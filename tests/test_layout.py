import ast
import os
import re
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import gradetune

SOURCE_ROOT = Path(__file__).parents[1] / "platform"


def test_the_source_root_does_not_shadow_pythons_platform_module():
    assert (SOURCE_ROOT / "gradetune" / "__init__.py").is_file()
    assert not (SOURCE_ROOT / "__init__.py").exists()


def imported_by(node):
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom) and node.level == 0:
        return [node.module]
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
        return [first.value for first in node.args[:1] if isinstance(first, ast.Constant)]
    return []


def test_the_package_imports_itself_relatively():
    """A registered model carries a copy of the package under another name."""
    imports = [
        (module, f"{path.relative_to(SOURCE_ROOT)}:{node.lineno}")
        for path in (SOURCE_ROOT / "gradetune").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        for module in imported_by(node)
    ]
    assert imports
    assert [place for module, place in imports if module.partition(".")[0] == "gradetune"] == []


def test_public_names_are_listed_and_no_subpackage_can_hide_one():
    """Importing a subpackage binds its name in the package, over any function of that name."""
    assert set(gradetune.__all__) <= set(dir(gradetune))
    assert not {path.stem for path in (SOURCE_ROOT / "gradetune").iterdir()} & set(gradetune.__all__)


def test_a_class_name_has_one_meaning():
    trees = [ast.parse(path.read_bytes()) for path in SOURCE_ROOT.rglob("*.py")]
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


@pytest.mark.parametrize(("given", "expected"), [({}, "PASSIVE"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "ACTIVE")])
def test_idle_threads_sleep_unless_the_user_says_otherwise(given, expected):
    environment = {name: value for name, value in os.environ.items() if name != "OMP_WAIT_POLICY"} | given
    code = "import gradetune, os, sys; print(os.environ['OMP_WAIT_POLICY'], 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).split() == [
        expected.encode(),
        b"False",
    ]


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and those for type checking count too."""
    graph = grimp.build_graph("gradetune", cache_dir=None)
    order = TopologicalSorter(
        {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    )
    assert len([*order.static_order()]) == len(graph.modules) > 200


def test_only_the_members_and_the_format_readers_ask_whether_something_is_a_stack():
    asking = []
    for path in (SOURCE_ROOT / "gradetune").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            is_test = (
                isinstance(node, ast.Compare)
                or ast.unparse(getattr(node, "func", ast.Pass())) == "isinstance"
            )
            if is_test and re.search(r"'stack'|Stack[A-Z]", ast.unparse(node)):
                asking.append(path)
    assert {path for path in asking if path.parent.name != "members" and path.name != "formats.py"} == set()
