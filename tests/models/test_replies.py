"""What models and servers get wrong in a reply."""

import json
import threading

import pytest

from tests.model_server import Call, Raw, Say, call, error, sse
from tests.models.driving import ADD, PROTOCOLS, QUESTION, deltas, exchange, followed_up, serving
from vagus.conversation import Request
from vagus.values import dump_record

both = pytest.mark.parametrize("protocol", PROTOCOLS)


def letters(text):
    return deltas(*({"content": letter} for letter in text))


@both
@pytest.mark.parametrize(
    "raw",
    ['{"a": 2', "[1]", "add(2)", '{"a": NaN}', '{"a": 1e999}', '{"a": "\\ud800"}', '{"a":1}{"a":2}',
     '{"a":' * 70 + "1" + "}" * 70, "[" * 5000, '{"a": ' + "9" * 5000 + "}"],
    ids=lambda raw: raw[:14],
)  # fmt: skip
def test_broken_arguments_are_kept_as_text_and_replayed_as_an_empty_object(protocol, raw):
    with serving([Say(calls=[Call("add", raw)]), "ok"], protocol) as model:
        reply = model.ask()
        assert [(each.malformed, each.arguments) for each in reply.message.calls] == [(raw, {})]
        assert model.ask(followed_up(QUESTION, reply)).message.text == "ok"


@both
@pytest.mark.parametrize(
    ("raw", "arguments"),
    [("", {}), ("null", {}), ('"{\\"a\\": 2}"', {"a": 2}), ('{"a": "x\ny"}', {"a": "x\ny"})],
)
def test_arguments_whose_meaning_is_plain_are_accepted(protocol, raw, arguments):
    with serving([Say(calls=[Call("add", raw)])], protocol) as model:
        assert [(each.malformed, each.arguments) for each in model.ask().message.calls] == [(None, arguments)]


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "add", "arguments": {"a": 2}}',
        ' {"type": "function", "name": "add", "parameters": {"a": 2}}\n',
        '[TOOL_CALLS][{"name": "add", "arguments": "{\\"a\\": 2}"}]',
        '<tool_call>\n{"name": "add", "arguments": {"a": 2}}\n</tool_call>',
        '<think>hm</think>\n<function=add>{"a": 2}</function>',
    ],
)
def test_a_whole_message_that_is_a_call_counts_as_one(text):
    with serving([letters(text)]) as model:
        message = model.ask().message
        assert [(each.name, each.arguments) for each in message.calls] == [("add", {"a": 2})]
        assert message.calls[0].id
        assert (message.text, model.streamed) == ("", [])


@pytest.mark.parametrize(
    "text",
    [
        'Send {"name": "add", "arguments": {"a": 2}} to it.',
        '{"name": "add", "arguments": {"a": 2}} is what the page says.',
        '```json\n{"name": "add", "arguments": {"a": 2}}\n```',
        '{"name": "subtract", "arguments": {"a": 2}}',
        '{"name": "add", "description": "Adds.", "parameters": {"type": "object"}}',
        '{"name": "add"}',
        "[1] is a footnote",
        "<b>Use</b> <think> and </think> tags",
        "<",
    ],
)
def test_quoted_json_and_other_lookalikes_are_an_answer(text):
    with serving([letters(text)]) as model:
        message = model.ask().message
        assert (message.text, message.calls, "".join(model.streamed)) == (text, (), text)


@pytest.mark.parametrize(
    ("text", "answer"), [("\n<think>a < b</think>\n\nIt is 5.", "It is 5."), ("<think>and never ends", "")]
)
def test_thinking_is_hidden_from_the_answer_and_from_the_stream(text, answer):
    with serving([letters(text)]) as model:
        assert (model.ask().message.text, "".join(model.streamed)) == (answer, answer)


def test_thinking_that_the_chat_template_opened_is_hidden_from_the_answer():
    with serving(["Let me see.\n</think>\n\nIt is 5."]) as model:
        assert model.ask().message.text == "It is 5."


def test_text_is_passed_on_before_the_reply_ends():
    heard = threading.Event()
    first, *rest = deltas({"content": "It is"}, {"content": " 5."}).chunks

    def chunks():
        yield first
        yield from rest if heard.wait(10) else deltas({"content": " too late"}).chunks

    with serving([Raw(chunks())]) as model:
        reply = model.run(model.gateway.complete(QUESTION, model.meter, lambda text: heard.set()))
        assert reply.message.text == "It is 5."


ONE, TWO = '{"a": 1}', '{"a": 2}'
FRAGMENTS = {
    "interleaved": [(0, "x", "add", ""), (1, "y", "add", ""), (0, "", "", ONE), (1, "", "", TWO)],
    "always index 0": [(0, "x", "add", '{"a"'), (0, "", "", ": 1}"), (0, "y", "add", ""), (0, "", "", TWO)],
    "no index": [(None, "x", "add", ""), (None, "", "", ONE), (None, "y", "add", TWO)],
    "no index and no id": [(None, "", "add", ONE), (None, "", "add", ""), (None, "", "", TWO)],
    "an index for each fragment": [
        (0, "x", "add", ""),
        (1, "", "", ONE),
        (2, "y", "add", ""),
        (3, "", "", TWO),
    ],
    "one id for all": [(0, "x", "add", ""), (1, "x", "add", ""), (0, "x", "", ONE), (1, "x", "", TWO)],
    "one id and one index": [(0, "x", "add", ONE), (0, "x", "add", TWO)],
    "an id for each fragment": [
        (0, "p", "add", ""),
        (0, "q", "", ONE),
        (1, "r", "add", ""),
        (1, "s", "", TWO),
    ],
    "the name repeated": [
        (0, "x", "add", '{"a"'),
        (0, "x", "add", ": 1}"),
        (0, "x", "add", ""),
        (1, "y", "add", TWO),
    ],
    "told apart by id alone": [
        (0, "x", "add", ""),
        (0, "y", "add", ""),
        (0, "x", "", ONE),
        (0, "y", "", TWO),
    ],
    "the name after the id": [(0, "x", "", ""), (0, "", "add", ONE), (1, "y", "", ""), (1, "", "add", TWO)],
    "objects for text": [(0, "x", "add", {"a": 1}), (0, "y", "add", {"a": 2})],
}


@pytest.mark.parametrize("dialect", FRAGMENTS)
def test_streamed_calls_stay_apart(dialect):
    parts = [
        {"tool_calls": [{"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}]}
        for index, call_id, name, arguments in FRAGMENTS[dialect]
    ]
    with serving([deltas(*parts)]) as model:
        calls = model.ask().message.calls
        assert [(each.name, each.arguments) for each in calls] == [("add", {"a": 1}), ("add", {"a": 2})]
        assert len({each.id for each in calls} - {""}) == 2


@both
def test_good_ids_are_kept_and_the_rest_minted(protocol):
    request = Request("", [*QUESTION.messages, *exchange("old")], [ADD])
    with serving(
        [Say(calls=[Call("add", {}, each) for each in ("new", "new", "", "old")])], protocol
    ) as model:
        ids = [each.id for each in model.ask(request).message.calls]
        assert ids[0] == "new"
        assert len(set(ids) - {"", "old"}) == 4


@both
def test_a_cut_off_reply_has_no_calls_and_names_the_setting(protocol):
    with serving([Say("Adding", [Call("add", {"a": 2})], cut_off=True)], protocol) as model:
        reply = model.ask()
        assert reply.message.calls == ()
        assert "VAGUS_MODEL_MAX_TOKENS" in reply.problem
        assert protocol == "anthropic" or "--ctx-size" in reply.problem


HALF = deltas({"content": "It is"}).chunks[0]
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


@pytest.mark.parametrize(
    ("protocol", "failure"),
    [
        ("openai", Say("It is", broken=True)),
        ("openai", Raw([HALF], hang_up=True)),
        ("openai", Raw([HALF, b'data: {"choices": [{"del'])),
        ("openai", Raw([HALF, *sse({"error": {"message": "upstream died"}}, "[DONE]").chunks])),
        ("openai", Raw([HALF, b"data: not json\n\n", *deltas().chunks])),
        ("openai", deltas({"content": "It is"}, finish="error")),
        ("openai", deltas({"content": 5})),
        ("openai", Raw(b"")),
        ("openai", Raw(b'{"choices": []}', content_type="application/json")),
        ("anthropic", Say("It is", broken=True)),
        ("anthropic", sse({"type": "message_start", "message": {"usage": {"input_tokens": 9}}}, OVERLOADED)),
        ("anthropic", Raw(b"[]", content_type="application/json")),
    ],
)
def test_a_stream_that_fails_or_stops_is_a_failed_call_that_is_paid_for(protocol, failure):
    with serving([failure, "It is 5."], protocol) as model:
        assert model.ask().message.text == "It is 5."
        assert [usage.model_calls for _, usage in model.meter.charges] == [1, 1]
        assert model.meter.charges[0][1].input_tokens > 0


@both
@pytest.mark.parametrize(
    "failure", [sse(OVERLOADED), Raw(json.dumps(OVERLOADED).encode(), 200, "application/json")]
)
def test_an_error_in_place_of_a_reply_is_a_failed_call_that_is_free(protocol, failure):
    with serving([failure, "It is 5."], protocol) as model:
        assert model.ask().message.text == "It is 5."
        assert model.meter.total.model_calls == 1


def test_a_stream_under_the_wrong_content_type_is_still_read():
    with serving([Raw(deltas({"content": "5"}).chunks, content_type="text/plain")]) as model:
        assert model.ask().message.text == "5"


def test_a_call_that_the_provider_threw_away_is_an_unusable_decision():
    with serving([error(400, "bad arguments", code="tool_use_failed")]) as model:
        assert "bad arguments" in model.ask().problem
        assert (model.meter.total.model_calls, model.outages) == (1, [])


@both
def test_lone_surrogates_break_neither_a_reply_nor_a_request(protocol):
    with serving([Say("a\ud800b", thinking="\udc00"), "ok"], protocol) as model:
        reply = model.ask()
        assert reply.message.text == "".join(model.streamed) == "a\ufffdb"
        assert json.loads(dump_record(reply.message))["echo"]
        assert model.ask(Request("\ud800", QUESTION.messages)).message.text == "ok"


def test_a_character_split_between_two_events_is_whole_in_the_answer():
    with serving([deltas({"content": "\ud83d"}, {"content": "\ude00"})]) as model:
        assert model.ask().message.text == "😀"


@both
def test_usage_is_estimated_when_the_server_reports_none(protocol):
    with serving([Say("word " * 80, usage=None)], protocol) as model:
        usage = model.ask().usage
        assert usage.input_tokens > 10
        assert usage.output_tokens == 100


@both
def test_one_connection_serves_a_whole_run(protocol):
    with serving([call("add", a=1)] * 5, protocol) as model:
        for _ in range(5):
            model.ask()
        assert model.server.connections == 1
