"""Problems in a data set that would make a grader worse, or its scores misleading."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

from ..config.schema import Config
from ..data.answers import Answer
from ..data.markup import has_markup
from ..data.scale import Scale, number
from ..signals.languages import language, without_rules
from ..signals.words import words

FEWEST_PER_GRADE = 5
_NEARLY_ALL = 0.9
_LEAKING_SHARE, _FEWEST_LEAKS, _MOST_GRADES, _ENDS = 0.25, 4, 25, 200
_EXAMPLES, _FEWEST_FOR_A_MAXIMUM = 3, 10
_PIECE = re.compile(r"[A-Za-z]{1,8}|\S")
_PROMPT_TOKENS = 4

Problem = dict[str, Any]


def check_data(
    answers: Sequence[Answer], divided: Sequence[Answer], scale: Scale | None, config: Config
) -> list[Problem]:
    """`divided` are the answers in the splits that a study would use."""
    found = [
        *too_good(answers),
        *_copies(answers, scale),
        *(_beyond_the_scale(divided, scale) if scale and scale.numeric else ()),
        *lower_maxima(answers, scale),
        *_languages(answers),
        *(_rare_grades(divided, scale) if scale else ()),
        *_questions(answers, divided),
        *_texts(answers, config),
        *_grades(answers, config),
    ]
    return [one for one in found if one["count"]]


def problem(kind: str, concerned: Sequence[Answer], message: str) -> Problem:
    examples = [answer.origin for answer in concerned[:_EXAMPLES]]
    return {"kind": kind, "count": len(concerned), "message": message, "examples": examples}


def _differing(
    answers: Sequence[Answer], same: Callable[[Answer], Hashable], other: Callable[[Answer], Hashable]
) -> list[Answer]:
    """The answers that agree with another in one respect and not in the other, group by group."""
    groups = _grouped(answers, same)
    return [a for group in groups if len(group) > 1 and len(set(map(other, group))) > 1 for a in group]


def _grouped(answers: Iterable[Answer], key: Callable[[Answer], Hashable]) -> Iterable[list[Answer]]:
    groups = defaultdict(list)
    for answer in answers:
        groups[key(answer)].append(answer)
    return groups.values()


def _wording(answer: Answer) -> Hashable:
    return answer.question_key, answer.wording


def too_good(answers: Sequence[Answer]) -> Iterator[Problem]:
    """What would make a grader's scores better than the grader."""
    yield problem(
        "duplicates_across_splits",
        _differing(answers, _wording, lambda a: a.split),
        "Answers that are in more than one split inflate the scores. Keep each in one split.",
    )
    equal = [a for a in answers if a.wording and a.wording == " ".join(a.reference_answer.casefold().split())]
    yield problem(
        "answers_equal_references",
        equal if len(equal) >= max(_NEARLY_ALL * len(answers), 2) else [],
        "Nearly all answers equal their reference, so one column probably holds the other's text. See which "
        "headers became student_answer and reference_answer.",
    )
    yield problem(
        "grade_in_answer",
        _leaking([answer for answer in answers if answer.grade]),
        "Answers hold their own grade far more often than another, as when feedback or a score was pasted "
        "into them. A grader would learn to read it. Take it out of the answers.",
    )


def _leaking(graded: Sequence[Answer]) -> list[Answer]:
    def spelt(text: str) -> str:
        score = number(text)
        return f" {' '.join(words(text if score is None else f'{score:g}'))} "

    names = Counter(spelt(answer.grade or "") for answer in graded)
    common, own, others = [name for name, _ in names.most_common(_MOST_GRADES)], [], 0
    for answer in graded:
        # Feedback stands at either end.
        ends = f"{answer.student_answer[:_ENDS]} {answer.student_answer[_ENDS:][-_ENDS:]}"
        text, name = "".join(spelt(word)[:-1] for word in words(ends)) + " ", spelt(answer.grade or "")
        own += [answer] * (name in text)
        others += sum(other in text for other in common if other != name)
    # One grade alone proves nothing: "2" may well be the right answer, and worth 2.
    is_general = len(own) >= _FEWEST_LEAKS and len({answer.grade for answer in own}) > 1
    lead = len(own) - others / max(len(common) - 1, 1)
    return own if is_general and lead >= _LEAKING_SHARE * len(graded) else []


def _beyond_the_scale(divided: Sequence[Answer], scale: Scale) -> Iterator[Problem]:
    graded = [answer for answer in divided if answer.grade is not None]
    wider = scale.widened(map(scale.value, graded))
    learnt = {scale.value(answer) for answer in graded if not answer.split.startswith("test")}
    levels = ",".join(f"{value:g}" for value in wider.values)
    yield problem(
        "grades_only_in_test",
        [
            a
            for a in graded
            if scale.value(a) not in learnt and wider.values[wider.level(a)] not in scale.values
        ],
        "Test answers have scores that no training answer has. The grader cannot give those, and is counted "
        f"wrong on them. Add such answers to the training data, or set 'data.levels=[{levels}]'.",
    )
    negative = [answer for answer in graded if (number(answer.grade or "") or 0) < 0]
    yield problem(
        "negative_grade",
        negative if len({number(answer.grade or "") for answer in negative}) == 1 else [],
        "One score is negative, and counts as the lowest grade. If it means that an answer was not graded, "
        f"say 'data.ungraded=[{negative[0].grade if negative else ''}]'.",
    )


def lower_maxima(answers: Sequence[Answer], scale: Scale | None) -> Iterator[Problem]:
    if scale is None or not scale.numeric:
        return
    unbounded = (answer for answer in answers if answer.grade is not None and answer.max_grade is None)
    yield problem(
        "lower_maxima",
        [
            own[0]
            for own in _grouped(unbounded, lambda answer: answer.question_key)
            if len(own) >= _FEWEST_FOR_A_MAXIMUM and max(map(scale.value, own)) <= scale.values[-1] / 2
        ],
        f"Questions have no answer with over half of the scale's {scale.names[-1]} points. If they are worth "
        "less, give each question's max_grade. That can go in data.questions=FILE.",
    )


def _languages(answers: Sequence[Answer]) -> Iterator[Problem]:
    unknown = [answer for answer in answers if not language(answer.language).name]
    yield problem(
        "no_rules_for_language", unknown, without_rules(sorted({a.language for a in unknown})) or ""
    )


def _copies(answers: Sequence[Answer], scale: Scale | None) -> Iterator[Problem]:
    if scale:
        yield problem(
            "conflicting_grades",
            _differing([a for a in answers if a.grade is not None], _wording, scale.value),
            "Equal answers to one question have different grades, and no grader can give both. Agree on one.",
        )
    uses = Counter(answer.id for answer in answers)
    yield problem(
        "repeated_ids",
        [answer for answer in answers if answer.id and not answer.question_id and uses[answer.id] > 1],
        "Ids repeat. Every row is kept. If they name the question, say data.columns.question_id=HEADER.",
    )


def _rare_grades(divided: Sequence[Answer], scale: Scale) -> Iterator[Problem]:
    counts = Counter(scale.level(a) for a in divided if a.split == "train" and a.grade is not None)
    rare = [f"{name} ({counts[n]})" for n, name in enumerate(scale.names) if counts[n] < FEWEST_PER_GRADE]
    message = (
        f"Grades with under {FEWEST_PER_GRADE} training answers will hardly be learnt: {', '.join(rare)}. "
        "Add answers, or use a coarser scale."
    )
    yield problem("rare_grades", [], message) | {"count": len(rare)}


def _questions(answers: Sequence[Answer], divided: Sequence[Answer]) -> Iterator[Problem]:
    seen = {answer.question_key for answer in divided if answer.split == "train"}
    if all(answer.question_key in seen for answer in divided if answer.split == "validation"):
        message = (
            f"None of the {len(seen)} training questions is held out for validation, so the search cannot "
            "tell what works on new questions. Add questions, or raise data.validation_question_share."
        )
        yield problem("too_few_questions", [], message) | {"count": len(seen)}
    yield problem(
        "shared_question_ids",
        _differing(answers, lambda a: a.question_key, lambda a: " ".join(a.question.split())),
        "Different texts share an id. A rewording counts as the same question, and any other text as "
        "another. Give each question its own id.",
    )
    yield problem(
        "missing_questions",
        [answer for answer in answers if answer.reference_answer and not answer.question.strip()],
        "Answers have no question text, and are graded on the reference alone. If the file has it, name it "
        "with data.columns.question=HEADER.",
    )
    yield problem(
        "no_references",
        [answer for answer in answers if not answer.reference_answer],
        "Answers have no reference or rubric. What their question's top-graded training answers say stands "
        "in. A new question cannot be graded well. References go in data.questions=FILE.",
    )


def _texts(answers: Sequence[Answer], config: Config) -> Iterator[Problem]:
    @cache
    def tokens(text: str) -> int:
        return len(_PIECE.findall(text))

    limit = config.prompt.max_tokens
    yield problem(
        "long_inputs",
        [
            a
            for a in answers
            if sum(map(tokens, (a.question, a.reference_answer, a.student_answer))) + _PROMPT_TOKENS > limit
        ],
        f"By an estimate from their words, inputs exceed prompt.max_tokens={limit} and will be cut: first "
        "the question, then the reference, and the answer last. Raise it, if the model allows.",
    )
    yield problem(
        "blank_answers",
        [answer for answer in answers if not answer.student_answer.strip()],
        "Answers are blank. They are kept, and graded like any other.",
    )
    if config.data.html == "auto":
        yield problem(
            "html",
            [a for a in answers if any(map(has_markup, (a.question, a.student_answer, *a.references)))],
            "Texts hold HTML that may be an editor's or the writer's own. "
            "Say data.html=strip or data.html=keep.",
        )


def _grades(answers: Sequence[Answer], config: Config) -> Iterator[Problem]:
    if any(answer.grade is not None for answer in answers):
        yield problem(
            "ungraded",
            [answer for answer in answers if answer.grade is None and not answer.marked_ungraded],
            "Answers have no grade, which training and evaluation refuse. Grade them, remove their rows, or "
            "leave them out with 'data.ungraded=[-]'.",
        )
    yield problem(
        "raters_disagree",
        [a for a in answers if config.data.raters and len({number(r) for r in a.ratings if r}) > 1],
        "The raters disagree on answers, whose grade is their mean.",
    )
