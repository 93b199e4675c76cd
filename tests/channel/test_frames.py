"""The channel by itself: what is sent arrives, and no bytes from a peer do more than end it."""

import asyncio
import contextlib
import gc
import random
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chalk.protocol.channel import HEADER, MAX_FRAME, MAX_HELD, MAX_MESSAGE, MAX_STREAMS, WINDOW, Channel, Kind
from chalk.sdk import Fault


def frame(kind, stream_id, payload=b""):
    return HEADER.pack(kind, stream_id, len(payload)) + payload


async def echo(stream):
    async for message in stream:
        await stream.send(message)
    return Channel.STREAMED


def run(work):
    """Run a coroutine, and fail on anything that asyncio would only log."""
    logged = []

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: logged.append(context))
        async with asyncio.timeout(120):
            return await work

    result = asyncio.run(main())
    assert logged == []
    return result


@contextlib.asynccontextmanager
async def host_and_peer():
    """The host's channel, which serves `echo`, and the raw other end."""
    ours, theirs = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
    host = Channel(*ours, host=True)
    host.handlers["echo"] = echo
    serving = asyncio.create_task(host.serve())
    try:
        yield host, *theirs
    finally:
        theirs[1].transport.abort()
        await serving


SIZES = st.sampled_from([0, 1, 100, MAX_FRAME - 1, MAX_FRAME, MAX_FRAME + 1, WINDOW + 1])


@settings(max_examples=30)
@given(st.lists(st.lists(SIZES, max_size=4), min_size=1, max_size=4))
def test_messages_on_many_streams_arrive_whole_and_in_order(streams):
    async def converse(proctor, sizes):
        sent = [random.Random(size).randbytes(size) for size in sizes]

        async def send():
            for message in sent:
                await stream.send(message)
            stream.end()

        with await proctor.open("echo") as stream:
            sending = asyncio.create_task(send())
            assert [message async for message in stream] == sent
            await sending

    async def main():
        async with host_and_peer() as (host, reader, writer):
            proctor = Channel(reader, writer, host=False)
            serving = asyncio.create_task(proctor.serve())
            await asyncio.gather(*(converse(proctor, sizes) for sizes in streams))
            assert (host.held, proctor.held, proctor.streams) == (0, 0, {})
        await serving

    run(main())


async def survive(chunks):
    """Feed the host bytes while it waits for answers. Gives what each wait came to, and why the channel ended."""
    async with host_and_peer() as (host, reader, writer):
        calls = [asyncio.create_task(host.call("anything")) for _ in range(3)]  # streams 3, 5 and 7
        await asyncio.sleep(0)
        with contextlib.suppress(OSError):
            for chunk in chunks:
                writer.write(chunk)
                await asyncio.sleep(0)
            writer.write_eof()
            await reader.read()
        answers = await asyncio.gather(*calls, return_exceptions=True)
    assert all(isinstance(each, Fault) or not isinstance(each, BaseException) for each in answers), answers
    assert host.streams == {}
    return [str(each) for each in answers], str(host.lost)


PAYLOADS = st.sampled_from([b"echo", b"{}", b"[]", b'{"a": 1}', b"\xff", b"[" * 5000, b"9" * 5000]) | st.binary(
    max_size=9
)
FRAMES = st.lists(st.builds(frame, st.integers(0, 8), st.integers(0, 8), PAYLOADS), max_size=12).map(b"".join)


@given(FRAMES, st.integers(1, 4000))
def test_how_the_bytes_are_split_changes_nothing(data, size):
    size = max(size, len(data) // 50)
    pieces = [data[start : start + size] for start in range(0, len(data), size)]
    assert run(survive(pieces)) == run(survive([data]))


def test_fuzzed_conversations_end_in_an_answer_or_a_fault():
    sound = frame(Kind.OPEN, 2, b"echo") + frame(Kind.DATA, 2, b"{}") + frame(Kind.PART, 3, b'"ye')
    sound += frame(Kind.DATA, 2, b"hello") + frame(Kind.DATA, 3, b's"') + frame(Kind.CREDIT, 5, b"\0\0\0\1")
    sound += frame(Kind.CLOSE, 5, b"no") + frame(Kind.END, 7) + frame(Kind.END, 2)

    async def main():
        assert (await survive([sound]))[0] == ["yes", "no", "The stream ended without an answer."]
        dice, endings = random.Random(0), set()
        for _ in range(3000):
            data = bytearray(sound)
            for _ in range(dice.randint(1, 4)):
                at, other = dice.randrange(len(data) + 1), dice.randrange(len(sound))
                patches = [bytes([dice.randrange(9)]), dice.randbytes(1), b"", sound[other : other + 20]]
                data[at : at + dice.randint(0, 2)] = dice.choice(patches)
            endings.add((await survive([data]))[1])
        gc.collect()
        return endings

    endings = "\n".join(run(main()))
    assert all(words in endings for words in ("a frame of", "not its to open", "not a valid Kind", "more credit"))


FULL = bytes(MAX_FRAME)


@pytest.mark.parametrize(
    ("frames", "reason"),
    [
        ([HEADER.pack(Kind.DATA, 3, 1 << 31)], "a frame of 2147483648 bytes"),
        ([frame(Kind.DATA, 3, FULL)] * 5, "more data than the window holds"),
        ([frame(Kind.DATA, 3) * 20_000], "more data than the window holds"),
        ([frame(Kind.CREDIT, 3, b"\xff" * 4)], "more credit than the window holds"),
        ([frame(Kind.OPEN, 9, b"echo")], "not its to open"),
    ],
)
def test_a_peer_that_breaks_a_rule_is_cut_off(frames, reason):
    async def main():
        async with host_and_peer() as (host, _, writer):
            stream = await host.open("anything")
            writer.writelines(frames)
            await stream.closed.wait()
            return str(host.lost)

    assert reason in run(main())


def test_a_peer_cannot_hold_more_streams_than_the_cap():
    async def main():
        async with host_and_peer() as (host, reader, writer):
            writer.writelines(frame(Kind.OPEN, 2 * n, b"echo") for n in range(2 * MAX_STREAMS))
            await reader.readuntil(b"Too many streams")
            return len(host.streams)

    assert run(main()) == MAX_STREAMS


def test_a_peer_cannot_hold_memory_in_the_names_of_services():
    async def main():
        async with host_and_peer() as (host, reader, writer):
            writer.write(frame(Kind.OPEN, 2, b"a" * MAX_FRAME))
            await reader.read(1)
            return str(host.lost)

    assert "a service's name" in run(main())


@pytest.mark.parametrize("streams", [1, 4])
def test_messages_that_never_end_are_bounded(streams):
    async def main():
        async with host_and_peer() as (host, reader, writer):
            proctor, most = Channel(reader, writer, host=False), 0
            serving = asyncio.create_task(proctor.serve())
            opened = [await proctor.open("echo") for _ in range(streams)]
            # The peer keeps to the window, and marks no frame as a message's last.
            write = proctor.write
            proctor.write = lambda kind, *rest: write(Kind.PART if kind is Kind.DATA else kind, *rest)
            with pytest.raises(Fault):
                for _ in range(2 * MAX_MESSAGE // MAX_FRAME):
                    for stream in opened:
                        await stream.send(FULL)
                    most = max(most, host.held)
        await serving
        return most

    assert MAX_MESSAGE // 2 < run(main()) <= MAX_HELD + MAX_FRAME


def test_a_stream_whose_arguments_cannot_be_sent_is_closed_on_both_sides():
    async def open_badly():
        async with host_and_peer() as (host, reader, _):
            with pytest.raises(Fault, match="over the limit"):
                await host.open("echo", text="x" * MAX_MESSAGE)
            assert host.streams == {}
            wanted = frame(Kind.OPEN, 3, b"echo") + frame(Kind.CLOSE, 3)
            assert await reader.readexactly(len(wanted)) == wanted

    run(open_badly())
