"""A table whose cursor follows a row by its id."""

from collections.abc import Sequence

from rich.text import Text
from textual.binding import Binding
from textual.widgets import DataTable

from relay_cli.display import Record, cell
from relay_cli.display.tables import Columns

NARROWEST = 12  # A column is not squeezed below this. The table scrolls sideways instead.
WIDE = 100  # A terminal that is narrower than this leaves out the columns below.
WIDE_ONLY = ("Summary", "URL", "Reads")


class Rows(DataTable[Text]):
    BINDINGS = [
        Binding("j", "cursor_down", show=False),
        Binding("k", "cursor_up", show=False),
    ]

    def __init__(self, columns: Columns) -> None:
        super().__init__(cursor_type="row")
        self._readers = columns
        self.items: Sequence[Record] = []
        self._fitted_to: int | None = None

    def on_resize(self) -> None:
        self.show(self.items)

    @property
    def chosen(self) -> Record | None:
        return self.items[self.cursor_row] if self.items else None

    def show(self, items: Sequence[Record], *, stay_on_top: bool = False) -> None:
        """With `stay_on_top`, a cursor on the first row stays there as new rows come."""
        if items == self.items and self._fitted_to == self.size.width:
            return
        chosen, row, scrolled = self.chosen, self.cursor_row, self.scroll_offset
        if chosen and not (stay_on_top and row == 0):
            row = next((n for n, item in enumerate(items) if item["id"] == chosen["id"]), row)
        self.items = list(items)
        names = [name for name in self._readers if self.size.width >= WIDE or name not in WIDE_ONLY]
        rows = [[cell(self._readers[name](item)) for name in names] for item in items]
        widths = self._fit(names, rows)
        self.clear(columns=True)
        for name, width in zip(names, widths, strict=True):
            # Without a width, Textual can draw a column before it has measured it.
            self.add_column(name, width=width)
        for cells in rows:
            for text, width in zip(cells, widths, strict=True):
                text.truncate(width, overflow="ellipsis")
            self.add_row(*cells)
        self.scroll_to(*scrolled, animate=False)
        self.move_cursor(row=row)

    def _fit(self, names: list[str], rows: list[list[Text]]) -> list[int]:
        """Narrow the widest columns, so that one long text pushes no other out of sight."""
        self._fitted_to = self.size.width
        columns = zip(map(Text, names), *rows, strict=True)
        widths = [max(text.cell_len for text in column) for column in columns]
        room = (
            self.size.width
            - 2 * self.cell_padding * len(widths)
            - self.styles.scrollbar_size_vertical
        )
        while sum(widths) > room and max(widths) > NARROWEST:
            widths[widths.index(max(widths))] -= 1
        return widths
