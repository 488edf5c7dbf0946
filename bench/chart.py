"""Step times as bars, in SVG."""

import statistics
from collections.abc import Mapping, Sequence

COLOURS = {"Bivy": "#1565c0", "floor": "#cfd8dc"}
LEFT, WIDTH, BAR = 120, 480, 17


def draw(groups: Mapping[str, Mapping[str, Sequence[float]]]) -> str:
    """A bar for each median, and a line over the rounds' range. Each group has its own scale."""
    marks = ['<text x="10" y="20" font-size="14">Milliseconds for one training step. Shorter is better.</text>']
    y = 30
    for title, times in groups.items():
        y += BAR + 6
        marks.append(f'<text x="10" y="{y - 6}" font-weight="bold">{title}</text>')
        scale = WIDTH / max(max(rounds) for rounds in times.values())
        for name, rounds in times.items():
            median = statistics.median(rounds)
            low, high = (LEFT + scale * end(rounds) for end in (min, max))
            colour = COLOURS.get(name, "#90a4ae")
            marks += [
                f'<text x="{LEFT - 8}" y="{y + 11}" text-anchor="end">{name}</text>',
                f'<rect x="{LEFT}" y="{y}" width="{scale * median:.0f}" height="{BAR - 3}" fill="{colour}"/>',
                f'<path d="M{low:.0f} {y + 7}H{high:.0f}" stroke="#263238"/>',
                f'<text x="{high + 6:.0f}" y="{y + 11}">{median:.3g}</text>',
            ]
            y += BAR
    size = f'width="{LEFT + WIDTH + 60}" height="{y + 10}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([start, f'<rect {size} fill="white"/>', *marks, "</svg>\n"])
