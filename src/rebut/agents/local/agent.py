"""The agent behind `local` and `local:REPO_OR_PATH`."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakValueDictionary

from rebut.agents.base import Agent, Binding, Reply
from rebut.agents.local import llama, weights
from rebut.agents.local.progress import Progress
from rebut.agents.local.respondent import LocalRespondent
from rebut.agents.local.runtime import Runtime, thread_count
from rebut.core.brief import Brief
from rebut.errors import AgentError
from rebut.sandbox import Workspace

_CONTEXT = 8192
# Far less than would fit: on a CPU every token of the subject is slow to read, and slows each one after it.
_ROOM = 2000
_SMALL_BELOW = 10 * 10**9


@dataclass(frozen=True)
class _Loaded:
    name: str
    runtime: Runtime


# Seats that name the same model share it, and it is unloaded when the last of them closes.
_loaded: WeakValueDictionary[tuple[weights.Source | None, int], _Loaded] = WeakValueDictionary()
_loading = threading.Lock()


class LocalAgent(Agent):
    harness = "llama.cpp"
    small = True
    is_free = True
    room = _ROOM

    def __init__(self, binding: Binding) -> None:
        binding.require_effort("the local model")
        self._source = weights.source_of(binding.argument) if binding.argument else None
        self._context = binding.context
        self._threads = thread_count()
        self._loaded: _Loaded | None = None
        self.model = (self._source or weights.DEFAULT).name

    async def prepare(self, say: Callable[[str], None]) -> None:
        progress = Progress(say)
        self._loaded = await progress.of(lambda: self._load(progress))
        runtime = self._loaded.runtime
        self.model = self._loaded.name
        self.small = runtime.parameters < _SMALL_BELOW
        self.room = runtime.context // 2 if self._context else min(runtime.context // 2, _ROOM)

    async def speak(self, brief: Brief, workspace: Workspace) -> Reply:
        if not self._loaded:
            raise AgentError("The local model is not loaded. Call `prepare` first.")
        respondent = LocalRespondent(self._loaded.runtime, workspace)
        if brief.interview:
            answer = await brief.interview(respondent)
        else:
            from rebut.agents.local.actions import act

            answer = await act(brief, workspace, respondent)
        return Reply(answer, respondent.usage, self.model)

    def close(self) -> None:
        self._loaded = None

    def _load(self, progress: Progress) -> _Loaded:
        context = self._context or _CONTEXT
        with _loading:
            if loaded := _loaded.get((self._source, context)):
                return loaded
            # First, so that a system that cannot run the model does not download it.
            llama.obtain(progress)
            if self._source:
                source, file = self._source, self._source.obtain(progress)
            else:
                source, file = weights.obtain_default(progress)
            progress.say(f"Loading {source.name}.")
            loaded = _Loaded(source.name, Runtime(file, context, self._threads))
            _loaded[self._source, context] = loaded
            return loaded


def build(binding: Binding) -> Agent:
    return LocalAgent(binding)
