"""A small model that follows a script, in a seat with a real shell."""

from rebut import Agent, Reply
from rebut.agents.local import LocalRespondent


class Small(Agent):
    """Writes those of `asserts` that are asked for, and picks one of `words` where it is offered."""

    small = True
    room = 2000

    def __init__(self, *asserts, words=(), later=()):
        self.asserts, self.words, self.later, self.asked = asserts, words, later, []

    async def speak(self, brief, workspace):
        return Reply(await brief.interview(_Respondent(self, brief, workspace)))


class _Respondent(LocalRespondent):
    def __init__(self, script, brief, workspace):
        super().__init__(None, workspace)
        self.script, self.brief = script, brief

    async def lines(self, prompt, start, *, most, opening, temperature):
        self._note(prompt + opening)
        lines = self.script.asserts if self.brief.phase == "evaluate" else self.script.later
        return [line for line in lines if line.startswith(start)][:most]

    async def choose(self, prompt, options, *, opening, temperature=0):
        self._note(prompt + opening)
        return next((n for n, option in enumerate(options) if option.strip() in self.script.words), 0)

    async def sentence(self, prompt, *, opening):
        self._note(prompt + opening)
        return f"{opening} it looks so."

    def _note(self, text):
        self.script.asked.append((self.brief.phase, self.brief.seat, text))
