"""What is remembered of a conversation is what a fresh look at it would find."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.model_server import ModelServer, call
from tests.sample_tools import add
from tests.support import ask
from vagus.conversation import AssistantMessage, Attachment, Refusal, ToolMessage, UserMessage
from vagus.models import window, wording
from vagus.models.attachments import files_in
from vagus.models.omissions import refusals_in
from vagus.models.survey import Survey
from vagus.text import truncate

texts = st.sampled_from(["", "héllo", truncate("x" * 50, 9)])
files = st.sampled_from([(), (), (Attachment("file_1", "a.txt", "text/plain", 1, text="Words."),)])
messages = st.one_of(
    st.builds(UserMessage, texts, files, texts),
    st.builds(AssistantMessage, texts, refusals=st.sampled_from([(), (Refusal("m", "No."),)])),
    st.builds(ToolMessage, st.sampled_from("abc"), st.just("add"), texts, files=files),
)
changes = st.tuples(
    st.sampled_from([99, 99, 99, 2, 0]), st.lists(messages, max_size=3), st.booleans(), st.booleans()
)


@settings(max_examples=60)
@given(st.lists(changes, max_size=8))
def test_a_survey_follows_a_conversation_that_grows_or_is_rewritten(steps):
    survey, said = Survey(), ()
    for kept, new, with_hints, is_asked in steps:
        said = (*said[:kept], *new)
        survey.update(said)

        assert survey.has_files == any(files_in(said))
        assert list(survey.refusals) == refusals_in(said)
        assert survey.call_ids == {message.call_id for message in said if message.role == "tool"}
        for sent in (said, said[1:]) if is_asked else ():
            assert survey.tokens(sent) == window.estimate_tokens(sent)
            assert survey.worded(sent, with_hints) == wording.worded(sent, with_hints)


def test_no_step_measures_or_words_the_earlier_results_again(start, monkeypatch):
    measured, hinted, size, hint = [], [], window._size, wording.with_reading_hint
    monkeypatch.setattr(window, "_size", lambda one: measured.append(one.role) or size(one))
    monkeypatch.setattr(wording, "with_reading_hint", lambda one: hinted.append(one) or hint(one))
    with ModelServer([*(call("add", a=n, b=1) for n in range(7)), "Done."]) as server:
        host = start(**server.settings(), tools=[add], context_window=100_000)
        assert ask(host).answer == "Done."

    assert len(hinted) == 7
    assert measured.count("tool") == 2 * 7  # by the Perceiver, and by the gateway
