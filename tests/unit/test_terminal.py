"""Text as a terminal would have shown it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relay.base.terminal import SCREEN_CHARACTERS, Terminal, shown
from relay_client import publishing


@pytest.mark.parametrize(
    ("output", "text"),
    [
        ("Build OK\x1b(B\x1b[m", "Build OK"),
        ("Build OK\x1b[m\x0f", "Build OK"),
        ("\x1b[1;38:5:9mred\x1b[0m\r\nnext\r\r\n", "red\nnext\n"),
        ("10%\r50%\r100%\r", "100%"),
        ("downloading\rdone", "doneloading"),
        ("downloading\r\x1b[Kdone", "done"),
        ("downloading\x1b[2K\x1b[1Gdone", "done"),
        ("abcdef\x1b[3D\x1b[1K", "    ef"),
        ("wait |\b/\b-\bok", "wait ok"),
        ("a: 1%\nb: 1%\n\x1b[2Aa: ok\x1b[K\nb: ok\x1b[K\n", "a: ok\nb: ok\n"),
        ("one\ntwo\nthree\x1b[F\x1b[Jend", "one\nend"),
        ("\x1b]0;a title\x07\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("\x1b[?25lkept\n\x1b[H\x1b[2Jtoo\x1b[?25h", "kept\ntoo"),
        ("a\x1b[999999Cb", "a".ljust(200) + "b"),
        ("\x1b[9A\x1b[9Da\x1b[9Bb", "ab"),
        ("a\tb \x1b]never ends", "a\tb \x1b]never ends"),
    ],
    ids=ascii,
)
def test_output_is_drawn(output, text):
    assert shown(output) == text


BITS = [
    "ab",
    "c",
    "\n",
    "\r",
    "\r\n",
    "\b",
    "\x1b[31m",
    "\x1b[K",
    "\x1b[2A",
    "\x1b]0;t\x1b\\",
    "\x1b(B",
]


@given(st.lists(st.sampled_from(BITS)).map("".join), st.integers(1, 5))
def test_it_makes_no_difference_where_the_pieces_are_cut(output, size):
    terminal = Terminal()
    pieces = [terminal.write(output[at : at + size]) for at in range(0, len(output), size)]
    assert "".join(pieces) + terminal.close() == shown(output)


def test_a_line_without_an_end_is_not_held_whole():
    terminal = Terminal()
    passed_on = sum(len(terminal.write("x" * 50_000)) for _ in range(20))
    assert passed_on >= 20 * 50_000 - SCREEN_CHARACTERS


def test_the_command_sends_the_last_frame_of_a_long_progress_bar():
    frames = (f"\rCopying {number:>6} of 20000" for number in range(20_001))
    assert publishing.fitted([*frames, "\nDone"]) == "Copying  20000 of 20000\nDone"
