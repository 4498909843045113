"""A sliding window over a text file of any length, with a cursor and its line number."""

import re
from typing import IO

# The characters buffered after the cursor. A JSON value that ends within them is parsed at once.
WINDOW_SIZE = 2 * 2**20
_WHITESPACE = re.compile(r"[\s\ufeff]*")  # Files that were joined with `cat` may each have a BOM.
# A search repeats this many characters of the previous window, in case a match spans both.
_SEARCH_OVERLAP = 4096


class TextWindow:
    """`text` is the buffered part of the file, and `cursor` is an index into it.

    A "position" is also an index into `text`. It becomes invalid when the cursor moves or the
    window is filled, since either may discard the text before the cursor.
    """

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._discarded = 0
        self.text = ""
        self.cursor = 0
        self.line = 1
        self.reaches_eof = False
        self.fill(WINDOW_SIZE)

    @property
    def file_offset(self) -> int:
        """The number of characters from the start of the file to the cursor."""
        return self._discarded + self.cursor

    def fill(self, size: int) -> None:
        """Buffer at least `size` characters after the cursor, or all that the file has left."""
        if not self.reaches_eof and len(self.text) - self.cursor < size:
            new_text = self._file.read(size)
            self._discarded += self.cursor
            self.text = self.text[self.cursor :] + new_text
            self.cursor = 0
            self.reaches_eof = len(new_text) < size

    def line_at(self, position: int) -> int:
        return self.line + self.text.count("\n", self.cursor, position)

    def move_to(self, position: int) -> None:
        self.line, self.cursor = self.line_at(position), position
        self.fill(WINDOW_SIZE)

    def end_of_whitespace(self, position: int) -> int:
        whitespace = _WHITESPACE.match(self.text, position)
        return whitespace.end() if whitespace else position

    def peek(self) -> str:
        """Skip whitespace and return the next character, or "" at the end of the file."""
        while (position := self.end_of_whitespace(self.cursor)) > self.cursor:
            self.move_to(position)
        return self.text[self.cursor : self.cursor + 1]

    def matches(self, pattern: re.Pattern[str]) -> bool:
        """Whether the pattern matches at the cursor."""
        return pattern.match(self.text, self.cursor) is not None

    def skip_to(self, pattern: re.Pattern[str]) -> None:
        """Move the cursor to the next match, or to the end of the file if there is none."""
        while not (match := pattern.search(self.text, self.cursor)) and not self.reaches_eof:
            self.move_to(max(self.cursor + 1, len(self.text) - _SEARCH_OVERLAP))
        self.move_to(match.start() if match else len(self.text))
