"""The errors of modelled time, as Markdown and as a plot."""

import math
import re
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from statistics import mean

GOAL, HELD_OUT_GOAL = 0.14, 0.20
# Variants whose times differ by more than this factor must rank as they did on the card.
DISTINCT = 1.2
TIMES = ("ms", "µs", "µs/MiB")


@dataclass
class Row:
    name: str
    card: str
    unit: str
    profiled: bool
    measured: float
    modelled: float = math.nan

    def time(self, figure: float) -> float:
        return figure if self.unit in TIMES else 1 / figure

    @property
    def error(self) -> float:
        """Of the time, also where the figure is a rate."""
        return self.time(self.modelled) / self.time(self.measured) - 1


@dataclass
class Source:
    key: str
    title: str
    where: str
    fitted: bool
    tables: list[list[Row]]

    @property
    def rows(self) -> list[Row]:
        return [row for table in self.tables for row in table]

    @property
    def error(self) -> float:
        return mean(abs(row.error) for row in self.rows)

    def pairs(self) -> list[tuple[Row, Row]]:
        """The variants that the card told apart, the faster first."""
        pairs = (pair for table in self.tables for pair in permutations(table, 2))
        return [(a, b) for a, b in pairs if a.card == b.card and DISTINCT * a.time(a.measured) < b.time(b.measured)]

    def misranked(self) -> list[tuple[Row, Row]]:
        return [(a, b) for a, b in self.pairs() if a.time(a.modelled) >= b.time(b.modelled)]


def mean_error(sources: list[Source]) -> float:
    return mean(source.error for source in sources) if sources else 0.0


def held_out(sources: list[Source]) -> list[Source]:
    return [source for source in sources if not source.fitted]


def meets_goals(sources: list[Source]) -> bool:
    ranked = not any(source.misranked() for source in sources)
    return ranked and mean_error(sources) <= GOAL and mean_error(held_out(sources)) <= HELD_OUT_GOAL


def markdown(head: list[str], lines: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in [head, ["---"] * len(head), *lines])


def summary(sources: list[Source]) -> str:
    def line(name: str, use: str, some: list[Source]) -> list[str]:
        rows, pairs = [row for source in some for row in source.rows], sum(len(source.pairs()) for source in some)
        ranked, worst = pairs - sum(len(source.misranked()) for source in some), max(abs(row.error) for row in rows)
        return [name, use, str(len(rows)), f"{mean_error(some):.1%}", f"{worst:.0%}", f"{ranked} of {pairs}"]

    lines = [line(f"{one.key}. {one.title}", "Fitting" if one.fitted else "Held out", [one]) for one in sources]
    totals = [("**Held out**", held_out(sources)), ("**All**", sources)]
    lines += [line(name, "", some) for name, some in totals if some]
    wrong = [f"- `{a.name}` beat `{b.name}` on `{a.card}`.\n" for source in sources for a, b in source.misranked()]
    table = markdown(["Source", "Use", "Rows", "Mean error", "Worst", "Pairs in order"], lines)
    return table + ("\nThe model misses that:\n\n" + "".join(wrong) if wrong else "")


def tables(sources: list[Source]) -> str:
    def figure(value: float) -> str:
        return f"{value:.4g}" if value < 1e4 else f"{value:.0f}"

    parts = []
    for source in sources:
        parts.append(f"### {source.key}. {source.title} ({'fitting' if source.fitted else 'held out'})\n")
        parts.append(f"{source.where}.\n")
        # Tables with the same columns are shown as one.
        merged: dict[tuple[str, ...], list[Row]] = {}
        for table in source.tables:
            merged.setdefault((table[0].unit, *dict.fromkeys(row.card for row in table)), []).extend(table)
        for (unit, *cards), rows in merged.items():
            cells = {(r.name, r.card): f"{figure(r.measured)}, {figure(r.modelled)} ({r.error:+.0%})" for r in rows}
            names = dict.fromkeys(row.name for row in rows)
            lines = [[f"`{name}`", *(cells.get((name, card), "") for card in cards)] for name in names]
            parts.append(markdown([unit, *(f"`{card}`" for card in cards)], lines))
    return "\n".join(parts)


def plot(sources: list[Source]) -> str:
    """A strip of points for each source, on a logarithmic scale of modelled over measured time."""
    left, width, step, top, reach = 290, 460, 30, 34, 5.0
    bottom = top + step * len(sources)

    def x(ratio: float) -> float:
        return left + width / 2 * (1 + max(-1.0, min(1.0, math.log(ratio, reach))))

    def text(at: float, y: float, anchor: str, words: str, colour: str = "#222") -> str:
        return f'<text x="{at:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'

    colours = {True: "#2563a8", False: "#c2510c"}
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 780 {bottom + 50}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<rect x="{x(0.8):.1f}" y="{top}" width="{x(1.2) - x(0.8):.1f}" height="{bottom - top}" fill="#eee"/>',
        text(left, 20, "start", "● used for fitting", colours[True]),
        text(left + 140, 20, "start", "● held out", colours[False]),
        text(left + width / 2, bottom + 40, "middle", "Modelled time over measured time. The band is ±20%."),
    ]
    for ratio in (0.25, 0.5, 1, 2, 4):
        parts.append(f'<path d="M{x(ratio):.1f} {top}V{bottom}" stroke="{"#555" if ratio == 1 else "#ccc"}"/>')
        parts.append(text(x(ratio), bottom + 18, "middle", f"{ratio}×"))
    for index, source in enumerate(sources):
        middle = top + step * (index + 0.5)
        parts.append(text(left - 10, middle + 4, "end", f"{source.key}. {source.title}"))
        parts.append(f'<g fill="{colours[source.fitted]}" fill-opacity="0.6">')
        for number, row in enumerate(source.rows):
            parts.append(f'<circle cx="{x(1 + row.error):.1f}" cy="{middle + (number * 5 + 8) % 17 - 8:.0f}" r="3"/>')
        parts.append("</g>")
    return "\n".join([*parts, "</svg>\n"])


def write(sources: list[Source], docs: Path) -> None:
    page = (docs / "accuracy.md").read_text()
    for name, text in [("summary", summary(sources)), ("rows", tables(sources))]:
        page = re.sub(f"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", f"\n{text}\n", page, count=1)
    (docs / "accuracy.md").write_text(page)
    (docs / "accuracy.svg").write_text(plot(sources))
