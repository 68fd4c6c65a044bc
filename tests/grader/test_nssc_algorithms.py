"""What was stored keeps its NSSC algorithm, and the paper's examples come out as it says."""

import json

import pytest

from gradetune.config.loading import parse_config
from gradetune.config.schema import SMALL_ENCODER
from gradetune.data.answers import Answer
from gradetune.errors import InputError
from gradetune.grader.formats import SPEC
from gradetune.grader.grader import BaseGrader
from gradetune.modeling.pretrained import fetch
from tiny import SCALE, tiny_config

ANSWER = Answer("Why?", "Foam traps heat.", "Foam does not conduct heat.")
# Table 2 of Gamit and Upadhyaya (see docs/nssc.md): each reference, and the student's answer to it.
PAPER_EXAMPLES = {
    "The kernel enforces access control.": "The kernel does not enforce access control.",
    "DNS translates names to IP addresses.": "DNS never translates names to IP addresses.",
    "Virtual memory provides abstraction.": "Virtual memory does not provide abstraction.",
}


def test_a_stored_grader_keeps_its_algorithm(tmp_path):
    folder = BaseGrader.untrained(tiny_config("bert", {"method": "nssc"}), SCALE).save(tmp_path / "grader")
    new = json.loads((folder / SPEC).read_text())

    def consistency(stored):
        (folder / SPEC).write_text(json.dumps(stored))
        return BaseGrader.load(folder).grade([ANSWER])[0].negation_consistency

    assert (new["nssc_algorithm"], consistency(new)) == (2, 1)
    assert consistency(new | {"nssc_algorithm": 1, "nssc": new["nssc"] | {"algorithm": 1}}) == 0.5
    assert BaseGrader.load(BaseGrader.load(folder).save(tmp_path / "copy")).spec.nssc.algorithm == 1
    with pytest.raises(InputError, match=r"nssc\.algorithm is not the 1"):
        consistency(new | {"nssc_algorithm": 1})


@pytest.mark.slow
@pytest.mark.parametrize("consistency", ["soft", "binary"])
def test_the_papers_examples_get_lower_grades_than_their_affirmative_forms(consistency):
    try:
        fetch(SMALL_ENCODER)
    except InputError as error:
        pytest.skip(str(error))

    def levels(answers, **settings):
        config = parse_config({"method": "nssc", "nssc.consistency": consistency} | settings)
        pairs = zip(PAPER_EXAMPLES, answers, strict=True)
        graded = BaseGrader.untrained(config, SCALE).grade([Answer("", *pair) for pair in pairs])
        return [SCALE.names.index(one.predicted_grade) for one in graded]

    negated = levels(PAPER_EXAMPLES.values())
    # The second comparison shows that the γ term does it, and not the cosine alone.
    for higher in (levels(PAPER_EXAMPLES), levels(PAPER_EXAMPLES.values(), **{"nssc.gamma": 0})):
        assert all(low < high for low, high in zip(negated, higher, strict=True))
