"""What a terminal would have shown of a program's output, as plain text.

It follows the cursor as progress bars move it, and drops every other escape sequence (ECMA-48).
"""

import re

SCREEN_LINES = 100  # The cursor can go back up through this many.
SCREEN_CHARACTERS = 64 * 1024  # A screen that holds more scrolls away whole.
WIDEST_JUMP = 200  # columns past a line's end
LONGEST_SEQUENCE = 2048

ESCAPE_SEQUENCE = re.compile(
    r"\x1b\[[0-?]*+[ -/]*+[@-~]"  # colours, and moves of the cursor
    rf"|\x1b[]PX^_][^\x07\x1b\n]{{0,{LONGEST_SEQUENCE}}}+(?:\x07|\x1b\\)"  # titles and links
    r"|\x1b(?![][PX^_])[ -/]*+[0-~]"  # character sets, and the like
    r"|[\x07\x0e\x0f]"
)
_COLOUR = re.compile(r"\x1b\[[0-9;:]*+m")
_MOVE = re.compile(r"\x1b\[([0-9]{0,6})([A-GJK])")
_CONTROL = re.compile(rf"({ESCAPE_SEQUENCE.pattern}|[\r\x08])")


def shown(output: str) -> str:
    terminal = Terminal()
    return terminal.write(output) + terminal.close()


class Terminal:
    """Takes output a piece at a time, and holds no more than a screen of it."""

    def __init__(self) -> None:
        self._lines = [""]
        self._row = self._column = 0
        self._unfinished = ""  # what may be the start of an escape sequence

    def write(self, output: str) -> str:
        """Returns what has scrolled off the screen, and so can no longer change."""
        output, self._unfinished = _without_unfinished(self._unfinished + output)
        self._draw(output)
        if sum(map(len, self._lines[-SCREEN_LINES:])) > SCREEN_CHARACTERS:
            return self._clear()
        scrolled, self._lines = self._lines[:-SCREEN_LINES], self._lines[-SCREEN_LINES:]
        self._row -= len(scrolled)
        return "".join(f"{line}\n" for line in scrolled)

    def close(self) -> str:
        """Returns the rest."""
        self._draw(self._unfinished)
        return self._clear()

    def _clear(self) -> str:
        text, self._lines = "\n".join(self._lines), [""]
        self._row = self._column = 0
        return text

    def _draw(self, output: str) -> None:
        # Most output has only colours and line ends, which this spares the loop below.
        parts = _CONTROL.split(_COLOUR.sub("", output).replace("\r\n", "\n"))
        self._print(parts[0])
        for control, text in zip(parts[1::2], parts[2::2], strict=True):
            self._obey(control)
            self._print(text)

    def _print(self, text: str) -> None:
        for number, part in enumerate(text.split("\n")):
            if number:
                self._row, self._column = self._row + 1, 0
            if self._row == len(self._lines):
                self._lines.append("")
            if part:
                line, end = self._lines[self._row], self._column + len(part)
                self._lines[self._row] = (
                    line[: self._column].ljust(self._column) + part + line[end:]
                )
                self._column = end

    def _obey(self, control: str) -> None:
        if control == "\r":
            self._column = 0
        elif control == "\b":
            self._column = max(0, self._column - 1)
        elif move := _MOVE.fullmatch(control):
            number, letter = int(move[1] or 0), move[2]
            if letter in "JK":
                self._erase(number, letter)
            else:
                self._move(max(1, number), letter)

    def _move(self, steps: int, letter: str) -> None:
        down = {"A": -steps, "F": -steps, "B": steps, "E": steps}.get(letter, 0)
        bottom = len(self._lines) - 1
        self._row = max(0, bottom - SCREEN_LINES + 1, min(self._row + down, bottom))
        column = self._column
        to = {"C": column + steps, "D": column - steps, "E": 0, "F": 0, "G": steps - 1}
        widest = max(len(self._lines[self._row]), WIDEST_JUMP)
        self._column = max(0, min(to.get(letter, column), widest))

    def _erase(self, mode: int, letter: str) -> None:
        """Clearing the whole screen erases nothing here, since a terminal only scrolls it away."""
        line = self._lines[self._row]
        if mode == 0:
            self._lines[self._row] = line[: self._column]
            if letter == "J":
                del self._lines[self._row + 1 :]
        elif letter == "K":
            rest = line[self._column + 1 :] if mode == 1 else ""
            self._lines[self._row] = rest and rest.rjust(len(line))


def _without_unfinished(output: str) -> tuple[str, str]:
    """Cuts off the last escape sequences where the next piece may complete them."""
    at = output.find("\x1b", max(0, len(output) - 2 * LONGEST_SEQUENCE))
    while at >= 0:
        whole = ESCAPE_SEQUENCE.match(output, at)
        if not whole and "\n" not in output[at:]:
            return output[:at], output[at:]
        at = output.find("\x1b", whole.end() if whole else at + 1)
    return output, ""
