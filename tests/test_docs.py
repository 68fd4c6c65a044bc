import doctest
import inspect
import re
import runpy
import tomllib
from importlib import import_module

import pytest

import gradetune
from graders import nssc, saved, trained, world
from gradetune.config.loading import fields
from gradetune.config.sweep import SweepConfig
from studies import ROOT
from tiny import shared_model

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PACKAGE = ROOT / "platform" / "gradetune"
REFERENCE = ROOT / "docs" / "python.md"
NEEDS_RAY = "Training on Ray"
WITH_DOCTESTS = [path for path in sorted(PACKAGE.rglob("*.py")) if ">>> " in path.read_text()]


def test_the_settings_page_is_current_and_explains_every_key():
    made = runpy.run_path(str(ROOT / "docs" / "make_settings.py"))["page"]()
    assert (ROOT / "docs" / "settings.md").read_text() == made, "run docs/make_settings.py"
    assert all(field.description for field in fields().values())


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_files_and_settings_that_a_page_names_exist(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for path in re.findall(r"\b((?:configs|jobs|benchmarks|tests|examples)/[\w/]+\.(?:py|yaml))", text):
        assert (ROOT / path).exists(), path
    for key in re.findall(r"[ `']([a-z]+\.[a-z_.]+)=", text):
        in_sweep = key.startswith("sweep.") and key.split(".")[1] in SweepConfig.model_fields
        assert key in fields() or key.startswith("search.space.") or in_sweep, key


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_headings_that_a_page_links_to_exist(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text()):
        assert anchor in anchors(page.parent / target if target else page), f"{target}#{anchor}"


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_source_files_and_definitions_that_a_page_names_exist(page):
    """A path is relative to the package or the repository. "`name` in `path`" must be defined there."""
    text = page.read_text()
    for path in re.findall(r"`([\w/]+\.py|(?:platform|tests|infra)/[\w/.-]*)`", text):
        assert (PACKAGE / path).exists() or (ROOT / path).exists(), path
    for name, path in re.findall(r"`([\w.]+)` in `([\w/]+\.py)`", text):
        source = (PACKAGE / path if (PACKAGE / path).exists() else ROOT / path).read_text()
        for part in name.split("."):
            assert re.search(rf"^\s*(def |class ){part}\b|^{part}\b", source, re.MULTILINE), (name, path)


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/(\w+\.md)\)", PAGES[0].read_text().split("## Docs")[1]))
    assert listed == {page.name for page in PAGES[1:]}


def test_the_architecture_page_has_the_layers_in_their_order():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    section = (ROOT / "docs" / "architecture.md").read_text().split("## Layers")[1].split("\n## ")[0]
    rows = re.findall(r"^\| (`.+?) \|", section, re.MULTILINE)
    assert [" | ".join(re.findall(r"`(\w+)", row)) for row in rows] == contracts[0]["layers"]


@pytest.mark.parametrize("name", gradetune.__all__)
def test_the_reference_has_each_public_name_with_its_arguments_and_an_example(name):
    text, value = REFERENCE.read_text(), getattr(gradetune, name)
    examples = doctest.DocTestParser().get_examples(text)
    using = [example for example in examples if re.search(rf"gradetune\.{name}\b", example.source)]
    assert using
    assert name in ("up", "down", "serve") or not any(example.options.get(doctest.SKIP) for example in using)
    if inspect.isfunction(value) or value is gradetune.Answer:
        signature = inspect.signature(value)
        bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
        shown = str(inspect.Signature(bare)).replace("'", '"')
        assert f"`{name}{shown}`" in text


def run_reference(on_ray):
    """Run the examples of the one section that needs Ray, or those of all the others."""
    sections = re.split(r"^(?=## )", REFERENCE.read_text(), flags=re.MULTILINE)
    # Blank lines stand in for the other sections, so that a failure names the page's own line.
    text = "".join(
        section if section.startswith(f"## {NEEDS_RAY}\n") == on_ray else "\n" * section.count("\n")
        for section in sections
    )
    names = {"gradetune": gradetune, "ENCODER": str(shared_model("bert"))}
    examples = doctest.DocTestParser().get_doctest(text, names, REFERENCE.name, str(REFERENCE), 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.DocTestRunner(verbose=False, optionflags=flags).run(examples)
    assert result.attempted and not result.failed


@pytest.fixture
def answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return saved(world(), tmp_path / "answers.csv")


def test_the_references_examples_run(answers):
    trained("quiz", answers, nssc(gamma=0))
    trained("quiz", answers, nssc())
    run_reference(on_ray=False)


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray", "answers")
def test_the_references_examples_that_need_ray_run():
    run_reference(on_ray=True)


@pytest.mark.parametrize("path", WITH_DOCTESTS, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_the_examples_in_docstrings_run(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    result = doctest.testmod(import_module(".".join(parts).removesuffix(".__init__")), verbose=False)
    assert result.attempted and not result.failed
