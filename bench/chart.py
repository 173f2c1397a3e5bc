"""A bar chart as SVG: one panel a model, each on its own scale."""

from html import escape

COLUMNS, PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT = 2, 430, 160, 210, 19
OURS, THEIRS = "#1f6feb", "#a8b1bb"


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(content)}</text>'


def panel(left: int, top: int, title: str, bars: dict[str, float | None]) -> list[str]:
    longest = max((value for value in bars.values() if value), default=1.0)
    parts = [text(left, top, title, 'font-weight="bold"')]
    for row, (label, value) in enumerate(bars.items()):
        x, y = left + LABEL_WIDTH, top + (row + 1) * ROW_HEIGHT
        width = (value or 0) / longest * BAR_WIDTH
        parts += [
            text(x - 6, y, label, 'text-anchor="end"'),
            f'<rect x="{x}" y="{y - 11}" width="{width:.1f}" height="14" fill="{THEIRS if row else OURS}"/>',
            text(x + width + 5, y, f"{value:.2f}" if value else "no result"),
        ]
    return parts


def draw(title: str, panels: dict[str, dict[str, float | None]]) -> str:
    """The first bar of each panel stands out."""
    panel_height = (max(map(len, panels.values())) + 2) * ROW_HEIGHT
    width, height = COLUMNS * PANEL_WIDTH + 16, -(-len(panels) // COLUMNS) * panel_height + 40
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" '
        'font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(16, 24, title, 'font-size="14"'),
    ]
    for number, (name, bars) in enumerate(panels.items()):
        row, column = divmod(number, COLUMNS)
        parts += panel(16 + column * PANEL_WIDTH, 56 + row * panel_height, name, bars)
    return "\n".join([*parts, "</svg>\n"])
