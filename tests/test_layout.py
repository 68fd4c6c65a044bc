import ast
from pathlib import Path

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
