"""A long conversation is read in stretches, which must hide nothing."""

import pytest

from chalk_gateway.models.contents import RequestContents

PLAIN = {"role": "user", "content": [{"type": "text", "text": "Some words. " * 50}]}
FETCHING = {"role": "user", "content": [{"type": "image", "source": {"type": "url", "url": "http://example.invalid"}}]}


@pytest.mark.parametrize("field", ["messages", "input"])
@pytest.mark.parametrize("place", [0, 15, 16, 47, 49])
def test_an_address_is_found_wherever_it_is_put_among_known_messages(field, place):
    messages = [PLAIN] * 50
    assert RequestContents({field: messages}).outside is None
    messages[place] = FETCHING
    assert RequestContents({field: messages}).outside == "Fetching a URL"


def test_every_message_is_counted_each_time():
    one = RequestContents({"messages": [PLAIN]}).likely_tokens
    for _ in range(2):
        assert RequestContents({"messages": [PLAIN] * 100}).likely_tokens == pytest.approx(100 * one, rel=0.03)
