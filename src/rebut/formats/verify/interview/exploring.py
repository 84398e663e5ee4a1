"""The explorer's turn, for a small model: the seat searches, and the model picks among the best matches."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from rebut.core.brief import Respondent, question
from rebut.formats.verify.faults import MAX_QUESTION_CHARS
from rebut.formats.verify.state import VerifyState
from rebut.formats.verify.turns import Framing

_NOT_CODE = re.compile(
    r"(^|/)(\.|tests?/|docs?/|test_|__init__\.py$|[A-Z]+$)|[._](test|spec)\.\w+$"
    r"|\.(md|rst|txt|lock|json|toml|ya?ml|cfg|ini|csv|svg|png|jpe?g|gif|ico|pdf)$"
)
_FILLER = {"the", "does", "this", "that", "are", "any", "can", "and", "for", "with", "when", "what", "ever"}
_SEARCH = "xargs -0 grep -HIioF -f rebut_words -- < rebut_paths | sort -fu"
_STEM_CHARS = 6
_MOST_WORDS = 20
_NAME_WEIGHT = 3
_OFFERED = 12
_MOST_FILES = 3


async def frame(verify: VerifyState, respondent: Respondent) -> Framing:
    """The user's words stand as the question: a small model's restatement would lose some of them."""
    goal, listing = verify.title[:MAX_QUESTION_CHARS], verify.opened.listing
    code = [path for path in listing if not _NOT_CODE.search(path)] or list(listing)
    if len(code) <= _MOST_FILES:
        return Framing(question=goal, files=tuple(code))
    scores = await _scores(goal, code, respondent)
    offered = sorted(code, key=lambda path: -scores[path])[:_OFFERED]
    prompt, opening = question("verify/interview.md", question="file", goal=goal, paths=offered)
    picked = offered[await respondent.choose(prompt, [f" {path}" for path in offered], opening=opening)]
    close = [path for path in offered if scores[path] > scores[offered[0]] / 2]
    return Framing(question=goal, files=tuple(dict.fromkeys([picked, *close]))[:_MOST_FILES])


async def _scores(goal: str, paths: Sequence[str], respondent: Respondent) -> Mapping[str, float]:
    """A word counts for more in a file's name than in its text, and for less the more files have it."""
    stems = (word[:_STEM_CHARS] for word in re.findall(r"\w{3,}", goal.lower()) if word not in _FILLER)
    words = list(dict.fromkeys(stems))[:_MOST_WORDS]
    hits = {(path, word): _NAME_WEIGHT for path in paths for word in words if word in path.lower()}
    if words and respondent.can_run:
        _, found = await respondent.run(
            _SEARCH, {"rebut_words": "\n".join(words), "rebut_paths": "\0".join(paths)}
        )
        for line in found.splitlines():
            path, _, word = line.rpartition(":")
            hits.setdefault((path, word.lower()), 1)
    spread = Counter(word for _, word in hits)
    scores: defaultdict[str, float] = defaultdict(float)
    for (path, word), weight in hits.items():
        scores[path] += weight * math.log(1 + len(paths) / spread[word])
    return scores
