"""The tools that one agent may call, and which of them a model is shown. This module is pure.

An agent with at most `max_tools` is shown them all. Past that, it is shown the built-in tools and the user's
own, as far as they fit, and `find_tools`. The others are *deferred*: each is shown once the conversation has
found or called it. A deferred tool can be called at any time, so this saves tokens and forbids nothing.

What was found is read from the conversation itself, so it needs no state, and outlasts a restart. Found tools
are added at the end and stay there, so the list, which starts every prompt, changes only when one is new.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from vagus.conversation import Message, ToolSpec
from vagus.extensions.tools import AnyTool
from vagus.text import truncate

BUILTIN = "builtin"
"""The prefix of a built-in source's name. Such a source's tools give way to any others of the same name."""
MCP_SERVER = "MCP server "
"""The prefix of an MCP server's name as a source."""

_MOST_RESERVED = 16
"""The places kept free for found tools are a quarter of `max_tools`, and at most this many."""
_OVERVIEW_CHARS = 600


@dataclass(frozen=True)
class Toolset:
    tools: Mapping[str, AnyTool]
    specs: tuple[ToolSpec, ...]
    """These are sorted by name, so that the prompt starts the same each time and providers can cache it."""
    deferred: Mapping[str, ToolSpec] = field(default_factory=dict)
    finder: ToolSpec | None = None
    """`find_tools`, if any are deferred. It is in `tools`, and not in `specs`."""
    room: int = 0
    """How many deferred tools can be shown at once."""

    def shown(self, messages: Sequence[Message]) -> tuple[ToolSpec, ...]:
        """The tools to offer a model that has had this conversation."""
        if self.finder is None:
            return self.specs
        found = [self.deferred[name] for name in self._found(messages, self.finder.name)]
        return (*self._always_shown, self.finder, *found)

    @cached_property
    def _always_shown(self) -> list[ToolSpec]:
        return [spec for spec in self.specs if spec.name not in self.deferred]

    def _found(self, messages: Sequence[Message], finder: str) -> Iterable[str]:
        """The deferred tools that have a place, in the order in which they got it.

        A search loads several tools, of which the model often wants one. So when places are short, those that
        an earlier task found and never called give way first, and then those used longest ago. That saves
        searches, each of which misses the provider's cache: over a household's month, a sixth of the misses.
        """
        last_met: dict[str, int] = {}
        called: set[str] = set()
        task = 0
        for at, message in enumerate(messages):
            if message.role == "user":
                task = at
                continue
            if message.role == "assistant" and message.calls:
                names = [call.name for call in message.calls]
                called.update(names)
            elif message.role == "tool" and message.tool == finder:
                names = _found_names(message.text)
            else:
                continue
            for name in names:
                if name in self.deferred:
                    last_met[name] = at
            if len(last_met) > self.room:
                ranks = sorted((name in called or met > task, met, name) for name, met in last_met.items())
                for _, _, name in ranks[: -self.room]:
                    del last_met[name]
        return last_met


def make_toolset(sources: Mapping[AnyTool, str], max_tools: int, finder: AnyTool | None) -> Toolset:
    """The toolset of these tools, each with the name of its source. Without a `finder` none is deferred."""
    tools = {tool.name: tool for tool in sorted(sources, key=lambda tool: tool.name)}
    specs = tuple(tool.spec for tool in tools.values())
    if finder is None or len(tools) <= max_tools:
        return Toolset(tools, specs)

    groups: dict[str, list[AnyTool]] = {}
    for tool in tools.values():
        groups.setdefault(BUILTIN if sources[tool].startswith(BUILTIN) else sources[tool], []).append(tool)
    room, reserved = max_tools - 1, min(max(max_tools // 4, 1), _MOST_RESERVED)
    # A source is shown whole or not at all, since a model that sees some of its tools would look for no more.
    for source in sorted(groups, key=lambda name: (name != BUILTIN, len(groups[name]), name)):
        if not source.startswith(MCP_SERVER) and room - len(groups[source]) >= reserved:
            room -= len(groups.pop(source))
    deferred = {tool.name: tool.spec for group in groups.values() for tool in group}
    described = replace(finder.spec, description=f"{finder.description} {_overview(groups)}")
    return Toolset({**tools, finder.name: finder}, specs, deferred, described, room)


def found_line(spec: ToolSpec, chars: int) -> str:
    """One line of `find_tools`' result. Such a line is what makes a tool count as found."""
    about = " ".join(spec.description.split())
    return f"- {spec.name}: {about[:chars]}{'…' if len(about) > chars else ''}"


def _found_names(result: str) -> list[str]:
    return [line[2:].partition(":")[0] for line in result.splitlines() if line.startswith("- ")]


def _overview(groups: Mapping[str, Sequence[AnyTool]]) -> str:
    """Say where the deferred tools come from, with as many examples from each source as there is room for."""
    parts = []
    for source, group in sorted(groups.items()):
        label = f" from {source.removeprefix(MCP_SERVER)}" if source.startswith(MCP_SERVER) else ""
        average = sum(len(tool.name) + 2 for tool in group) // len(group)
        count = min((_OVERVIEW_CHARS // len(groups) - len(label) - 16) // average, len(group))
        examples = [group[index * len(group) // count].name for index in range(count)]
        parts.append(f"{len(group)}{label}" + (f" (such as {', '.join(examples)})" if examples else ""))
    return f"Not yet loaded: {truncate('; '.join(parts), 2 * _OVERVIEW_CHARS)}."
