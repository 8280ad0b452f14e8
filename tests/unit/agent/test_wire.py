from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_validate_suites.agent.wire import MAX_FRAME, MAX_TEXT, Decoder, encode

NONCE = "0123456789abcdef"
seeded = settings(derandomize=True, deadline=None, database=None)

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(st.characters()) | st.just(f"@{NONCE[:8]} \x1e\n"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=8,
)
frames = st.fixed_dictionaries({"type": st.text(max_size=5), "value": values})
noise = st.binary(max_size=40) | st.sampled_from(
    [b"@", b"\x1e", b"@" + NONCE[:-1].encode(), b'{"type":"bye"}\n', encode("f" * 16, {"type": "bye"})]
)


def decode(stream, piece):
    decoder = Decoder(NONCE)
    found = [
        frame
        for start in range(0, len(stream), piece)
        for frame in decoder.feed(stream[start : start + piece])
    ]
    return found, decoder


@seeded
@given(st.lists(st.tuples(noise, frames), max_size=5), st.integers(1, 200))
def test_frames_survive_noise_and_any_cut_into_pieces(parts, piece):
    found, decoder = decode(b"".join(junk + encode(NONCE, frame) for junk, frame in parts), piece)
    assert found == [frame for _, frame in parts]
    assert not decoder.damaged


@seeded
@given(frames, st.data())
def test_a_frame_with_a_changed_byte_is_never_taken_and_the_next_is(frame, data):
    stream = bytearray(encode(NONCE, frame))
    stream[data.draw(st.integers(1, len(stream) - 2))] ^= data.draw(st.integers(1, 255))
    found, _ = decode(bytes(stream) + encode(NONCE, {"type": "next"}), 7)
    assert found == [{"type": "next"}]


@seeded
@given(frames, st.data())
def test_a_frame_that_is_cut_short_is_never_taken(frame, data):
    stream = encode(NONCE, frame)
    assert decode(stream[: data.draw(st.integers(0, len(stream) - 2))], 50)[0] == []


def test_only_the_end_of_the_noise_is_kept():
    _, decoder = decode(b"\xff" * 1_000_000 + b"the end", 1 << 16)
    assert len(str(decoder.noise)) <= MAX_TEXT
    assert str(decoder.noise).endswith("the end")


def test_a_frame_that_never_ends_is_given_up():
    found, decoder = decode(
        f"@{NONCE} ".encode() + b"x" * (MAX_FRAME + (2 << 20)) + encode(NONCE, {}), 1 << 20
    )
    assert (found, decoder.damaged) == ([{}], 1)


def test_noise_keeps_its_lines_however_it_arrives_and_frames_add_none():
    _, decoder = decode(b"first\nsecond\n" + encode(NONCE, {}) * 10_000 + b"third\n", 1)
    assert str(decoder.noise) == "first\nsecond\nthird"
