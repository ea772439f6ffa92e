"""A table whose cursor follows a row by its id."""

from collections.abc import Sequence

from rich.text import Text
from textual.binding import Binding
from textual.widgets import DataTable

from relay_client.display import Columns, Json, cell

WIDEST_CELL = 34  # but for the last column, so that one long name does not push the rest away


class Rows(DataTable[Text]):
    BINDINGS = [
        Binding("j", "cursor_down", show=False),
        Binding("k", "cursor_up", show=False),
    ]

    def __init__(self, columns: Columns) -> None:
        super().__init__(cursor_type="row")
        self._readers = columns
        self.items: Sequence[Json] = []

    @property
    def chosen(self) -> Json | None:
        return self.items[self.cursor_row] if self.items else None

    def show(self, items: Sequence[Json], *, stay_on_top: bool = False) -> None:
        if items == self.items and self.columns:
            return
        was, row, scrolled = self.chosen, self.cursor_row, self.scroll_offset
        if was and not (stay_on_top and row == 0):
            row = next((n for n, item in enumerate(items) if item["id"] == was["id"]), row)
        self.items = list(items)
        self.clear(columns=True).add_columns(*self._readers)
        for item in items:
            cells = [cell(read(item)) for read in self._readers.values()]
            for text in cells[:-1]:
                text.truncate(WIDEST_CELL, overflow="ellipsis")
            self.add_row(*cells)
        self.scroll_to(*scrolled, animate=False)
        self.move_cursor(row=row)
