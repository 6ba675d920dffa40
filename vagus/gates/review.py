"""Judging one proposed call: is it usable, are its arguments valid, and what do the gates say?"""

from collections.abc import Mapping
from typing import Literal

from vagus.conversation import ToolCall
from vagus.errors import describe
from vagus.extensions.registry import RegistrySnapshot
from vagus.extensions.tools import AnyTool
from vagus.run.actions import Action, Hold, Refuse
from vagus.run.facts import Review
from vagus.run.prompts import no_such_tool
from vagus.run.signals import Signal, private_copy
from vagus.text import clean, digest
from vagus.values import Json, canonical, clone, loose, to_json
from vagus.workers.steps import Steps

_Stopped = Literal["reject", "unusable"]


def review(
    index: int, call: ToolCall, signal: Signal, tools: Mapping[str, AnyTool], snapshot: RegistrySnapshot
) -> Steps[Review]:
    """Validate the call at `index` of a decision, and pass it through the snapshot's gates in order.

    A gate sees only a valid call, and a call that it rewrites is validated again. A refusal beats a hold.
    Whatever a gate raises is raised from here.
    """
    name, params = call.name, call.arguments

    def verdict(kind: _Stopped, reason: str) -> Review:
        return Review(index=index, verdict=kind, tool=name, params=params, reason=reason)

    if name not in tools:
        return verdict("unusable", no_such_tool(name, tools))
    if call.malformed is not None:
        return verdict("unusable", f"The arguments are not a valid JSON object: {call.malformed}")
    checked = _check(tools[name], params)
    holds: list[str] = []
    if snapshot.has_users_gates:
        signal = private_copy(signal)
    for gate in snapshot.gates:
        if isinstance(checked, str):
            break
        match (yield from gate.ask(Action(name, clone(checked)), signal)):
            case None:
                pass
            case Refuse(reason):
                return verdict("reject", f"Refused: {clean(str(reason))}")
            case Hold(reason):
                holds.append(clean(str(reason)))
            case Action(str(new_name), dict(new_params)):
                name, params = clean(new_name), to_json(new_params)
                checked = _check(tools[name], params) if name in tools else no_such_tool(name, tools)
            case other:
                raise TypeError(f"gate {gate.name} returned {other!r}, not None, Action, Refuse or Hold")
    if isinstance(checked, str):
        return verdict("reject", checked)
    tool = tools[name]
    if tool.approval:
        holds.append(f"{name} needs approval.")
    return Review(
        index=index,
        verdict="hold" if holds else "run",
        tool=name,
        params=params,
        reason=" ".join(dict.fromkeys(holds)),
        effect="none" if tool.read_only else "idempotent" if tool.idempotent else "unsafe",
        polling=tool.polling,
        meaning="" if tool.read_only and not holds else _meaning(tool, checked),
    )


def meaning_of(tool: AnyTool, params: dict[str, Json]) -> str | None:
    """The `Review.meaning` of any call, even a read. None if the arguments are not valid."""
    checked = _check(tool, params)
    return None if isinstance(checked, str) else _meaning(tool, checked)


def _check(tool: AnyTool, params: dict[str, Json]) -> dict[str, Json] | str:
    """The arguments as the tool will understand them, or else the text of the error."""
    try:
        return tool.parameters.check(params)
    except Exception as error:  # a user's own validator may raise anything
        return describe(error)


def _meaning(tool: AnyTool, checked: dict[str, Json]) -> str:
    """A digest that is the same for every spelling of a call, whether or not it spells out the defaults."""
    properties = tool.spec.parameters.get("properties") or {}
    defaults = {name: rule.get("default") for name, rule in properties.items() if isinstance(rule, dict)}
    return digest(canonical([tool.name, loose(defaults | checked)]))[:32]
