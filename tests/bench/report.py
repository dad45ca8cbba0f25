"""Turns a suite's rows into a Markdown table, and a chart for the terminal and for the docs."""

import math
import shutil
from html import escape
from statistics import geometric_mean

SCALES = {"ms": 1e3, "µs": 1e6, "MB": 1e-6}
MEAN = "geometric mean"
TOYS = ("click",)  # A run takes microseconds, so it times the call, not the model.


def mean_ratio(ratios):
    """Toy models count only if nothing else was measured."""
    real = [value for model, value in ratios.items() if model not in TOYS]
    return geometric_mean(real or ratios.values())


def ratio(row):
    """How many times better we are than the better peer."""
    peers = [value for engine, value in row.results.items() if engine != "omkit"]
    return min(peers) / row.results["omkit"]


def agrees(row):
    return getattr(row, "agrees", True)


def figure(value):
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def markdown(lines):
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def table(rows, unit, mean):
    checked = any(row.error is not None for row in rows)
    engines = list(dict.fromkeys(engine for row in rows for engine in row.results))
    header = ["Model", *(f"{engine}, {unit}" for engine in engines), "Best peer / omkit"]
    header += ["Error"] * checked
    lines = [header, ["---", *["---:"] * (len(header) - 1)]]
    for row in rows:
        figures = {engine: figure(value * SCALES[unit]) for engine, value in row.results.items()}
        cells = [figures.get(engine, "") for engine in engines]
        error = "" if row.error is None else f"{row.error:.0e}"
        verdict = f"{ratio(row):.2f}" if agrees(row) else "outputs differ"
        lines.append([row.model, *cells, verdict, *[error] * checked])
    lines.append([MEAN, *[""] * len(engines), f"**{mean:.2f}**", *[""] * checked])
    return markdown(lines)


def text_chart(ratios):
    per_unit = 50 / max(2, *ratios.values())
    return "\n".join(
        f"{name:>22} {'█' * round(value * per_unit)} {value:.2f}" for name, value in ratios.items()
    )


def svg_chart(title, ratios):
    left, top, pitch = 160, 56, 24
    per_unit = 420 / max(2, *ratios.values())
    bottom = top + pitch * len(ratios)
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="12" y="22" font-weight="bold">{escape(title)}: the better peer / omkit</text>',
    ]
    for index, (name, value) in enumerate(ratios.items()):
        y, width = top + index * pitch, value * per_unit
        color = "#1b4f8a" if name == MEAN else "#5b9bd5"
        parts += [
            f'<text x="{left - 8}" y="{y + 14}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{left}" y="{y}" width="{width:.1f}" height="18" fill="{color}"/>',
            f'<text x="{left + width + 6:.1f}" y="{y + 14}">{value:.2f}</text>',
        ]
    parity = f"{left + per_unit:.1f}"
    parts += [
        f'<path d="M{parity} {top - 6}V{bottom}" stroke="black" stroke-dasharray="3"/>',
        f'<text x="{parity}" y="{top - 10}" text-anchor="middle">equal</text>',
    ]
    size = f'width="640" height="{bottom + 10}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def summary_row(name, suite, ratios):
    real = {model: value for model, value in ratios.items() if model not in (MEAN, *TOYS)} or ratios
    lowest = min(real, key=real.get)
    cells = [f"`{name}`", suite.title, f"{ratios[MEAN]:.2f}", f"{real[lowest]:.2f}, {lowest}"]
    return markdown([cells])


def publish(name, suite, rows, folder):
    """Writes the table. A comparison with the peers also gets a chart and a row of the summary."""
    folder.mkdir(parents=True, exist_ok=True)
    counted = [row for row in rows if hasattr(row, "results") and agrees(row)]
    ratios, chart = {row.model: ratio(row) for row in counted}, ""
    if ratios:
        ratios[MEAN] = mean_ratio(ratios)
        chart = text_chart(ratios)
        picture = svg_chart(suite.title.replace("`", ""), ratios)
        (folder / f"{name}.svg").write_text(picture, encoding="utf-8")
        (folder / f"{name}.row").write_text(summary_row(name, suite, ratios), encoding="utf-8")
    text = suite.table(rows) if suite.table else table(rows, suite.unit, ratios.get(MEAN, math.nan))
    (folder / f"{name}.md").write_text(text, encoding="utf-8")
    print(f"\n{suite.title}\n\n{text}\n{chart}\n\nWritten to {folder / name}.md\n", flush=True)


def update_docs(name, folder, docs):
    """Renews whichever the page has of the suite's table, chart and row of the summary."""
    page = docs / "performance.md"
    text = page.read_text(encoding="utf-8")
    marker = f"<!-- {name} -->\n"
    if marker in text:
        before, _, after = text.split(marker)
        new_table = (folder / f"{name}.md").read_text(encoding="utf-8")
        text = marker.join([before, f"\n{new_table}\n", after])
    for line in text.splitlines(keepends=True):
        if line.startswith(f"| `{name}` |"):
            text = text.replace(line, (folder / f"{name}.row").read_text(encoding="utf-8"))
    if f"({name}.svg)" in text:
        shutil.copy(folder / f"{name}.svg", docs)
    page.write_text(text, encoding="utf-8")
