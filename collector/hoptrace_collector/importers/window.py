"""A cursor in a text of any length, of which only a part is held."""

import re
from typing import IO

# How much is in view after the cursor. A JSON value that ends within it is parsed in one go.
SIZE = 2 * 2**20
_SPACE = re.compile(r"[\s\ufeff]*")  # Files joined with `cat` have a BOM each.
_LONGEST_MATCH = 4096


class Window:
    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self._dropped = 0
        self.text = ""
        self.at = 0
        self.line = 1
        self.is_last = False  # The text reaches the end of the file.
        self.fill(SIZE)

    @property
    def offset(self) -> int:
        return self._dropped + self.at

    def fill(self, size: int) -> None:
        """Have `size` characters in view. Positions in `text` do not outlast this, or a move."""
        if not self.is_last and len(self.text) - self.at < size:
            more = self._file.read(size)
            self._dropped += self.at
            self.text, self.at, self.is_last = self.text[self.at :] + more, 0, len(more) < size

    def line_of(self, position: int) -> int:
        return self.line + self.text.count("\n", self.at, position)

    def move(self, position: int) -> None:
        self.line, self.at = self.line_of(position), position
        self.fill(SIZE)

    def after_space(self, position: int) -> int:
        space = _SPACE.match(self.text, position)
        return space.end() if space else position

    def peek(self) -> str:
        """Move past white space, and give the next character. At the end there is none."""
        while (position := self.after_space(self.at)) > self.at:
            self.move(position)
        return self.text[self.at : self.at + 1]

    def sees(self, pattern: re.Pattern[str]) -> bool:
        return pattern.match(self.text, self.at) is not None

    def seek(self, pattern: re.Pattern[str]) -> None:
        """Move to the next match, or to the end."""
        while not (found := pattern.search(self.text, self.at)) and not self.is_last:
            self.move(max(self.at + 1, len(self.text) - _LONGEST_MATCH))
        self.move(found.start() if found else len(self.text))
