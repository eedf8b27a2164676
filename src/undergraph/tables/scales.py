"""Answers on a scale, in English words or as numbers with labels."""

import re
from collections.abc import Sequence

_NO_ANSWER = re.compile(
    r"(i )?(dont|do not|cant|cannot) (know|say|remember|answer)( .*)?|dk|na|n a|not applicable|does not apply|unknown"
    r"|(i )?prefer not to (say|answer)|no (answer|opinion|response)|refused?|declined?( to .*)?|(not |un)sure"
)
_LADDERS = (
    "never < almost never|hardly ever|very rarely < rarely|seldom|infrequently < occasionally|once in a while"
    " < sometimes|some of the time < about half the time < fairly often < often|frequently < quite often"
    " < usually|most of the time|very often|very frequently < almost always|nearly always < always|all of the time",
    "never < yearly|once a year < less than monthly|less than once a month < monthly|once a month"
    " < a few times a month < weekly|once a week < a few times a week|several times a week < daily|every day",
    "terrible|awful < very poor|very bad < poor|bad < below average < fair < average|ok|okay|acceptable|neutral"
    " < satisfactory < above average < good < very good < great < excellent < outstanding",
    "none|zero < very low < low < medium|moderate|middle|mid|average|intermediate < high < very high",
    "none|absent < minimal < mild|slight < moderate < moderately severe < severe < very severe < extreme",
    "not at all|none|none at all < very little < a little|slightly < some|somewhat < moderately|a moderate amount"
    " < quite a bit < a lot|very|very much < a great deal|extremely|completely",
    "much worse < worse < somewhat worse|slightly worse < same|the same|about the same|no change"
    " < somewhat better|slightly better < better < much better",
    "definitely not < no < probably not < maybe|might or might not < probably|probably yes < yes"
    " < definitely|definitely yes",
)
_RUNGS = [
    {word: rung for rung, words in enumerate(ladder.split(" < ")) for word in words.split("|")} for ladder in _LADDERS
]
_DEGREES = "slightly|a little|of little < somewhat|mildly|tend to < moderately|fairly|rather < mostly <  < quite"
_DEGREES += " < very|highly|strongly < extremely|completely|totally|absolutely"
_DEGREE = {word: rung for rung, words in enumerate(_DEGREES.split(" < "), 1) for word in words.split("|")}
_DEGREE |= {"not very": -1, "not so": -1, "not too": -1, "not": -_DEGREE[""], "not at all": -len(_DEGREE)}
_OPPOSITES = {"difficult": "easy", "hard": "easy", "oppose": "support", "negative": "positive", "false": "true"}
_MIDDLE = re.compile(r"neither .*|neutral|undecided|uncertain|indifferent")
_NUMBERED = re.compile(r"(?P<number>-?\d\d?)(?:\.0|\+|(?: ?[-=:.)(] ?| )(?P<label>[^\W\d].*))?")


def _plain(folded: str) -> str:
    """The words alone, so that "Very_high" is "very high"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub("['’]", "", folded)))


def is_no_answer(folded: str) -> bool:
    """Whether a cell declines the question, like "Don't know" or "99 - Refused"."""
    return _NO_ANSWER.fullmatch(_plain(folded).lstrip("0123456789 ")) is not None


def worded_scale(answers: Sequence[str]) -> list[int] | None:
    """A score for each folded answer, rising along the scale; None unless all are steps of one scale."""
    words = list(map(_plain, answers))
    for rungs in _RUNGS:
        if all(word in rungs for word in words):
            return [rungs[word] for word in words]
    return _degrees_of_one_word(words)


def _degrees_of_one_word(answers: list[str]) -> list[int] | None:
    """Scales that grade any one word and its opposite: from "very unlikely", through "neutral", to "very likely"."""
    scores, stems = [], set()
    for answer in answers:
        if _MIDDLE.fullmatch(answer):
            scores.append(0)
            continue
        degree, _, word = answer.rpartition(" ")
        if degree not in _DEGREE:
            word, _, degree = answer.partition(" ")
        if degree not in _DEGREE or not word.isalpha():
            return None
        # "Interested" is no opposite, and "disinterested" is: a prefix negates only a word that is also used bare.
        bare = [other for other in " ".join(answers).split() if re.fullmatch(f"(dis|un|in|im|ir){other}", word)]
        stem = _OPPOSITES.get(word, bare[0] if bare else word)
        stems.add(stem)
        scores.append(_DEGREE[degree] if stem == word else -_DEGREE[degree])
    return scores if len(stems) == 1 else None


def numbered_scale(answers: Sequence[str]) -> list[int] | None:
    """The numbers of folded answers such as "5 - excellent" beside "3".

    Where every number has a label, the numbers may be mere codes ("1. white"), so the ends must be a scale's words.
    """
    matches = [match for answer in answers if (match := _NUMBERED.fullmatch(answer))]
    numbers = [int(match["number"]) for match in matches]
    if len(set(numbers)) < len(answers) or max(numbers) - min(numbers) > 10:
        return None
    ends = [matches[numbers.index(end(numbers))]["label"] or "" for end in (min, max)]
    return numbers if not all(match["label"] for match in matches) or worded_scale(ends) else None
