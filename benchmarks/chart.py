"""Draws docs/speed.svg from the first table of docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
LINE = re.compile(r"^\| (\w+) \|.*% \|.* \*\*([\d.]+)\*\* \|", re.MULTILINE)
LEFT, TOP, ROW, WIDTH = 130, 44, 24, 640  # pixels


def chart(ratios):
    unit, bottom = (WIDTH - LEFT - 60) / max(ratios.values()), TOP + ROW * len(ratios)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" '
        f'width="{WIDTH}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="24" font-weight="bold">'
        "Training speed through Spark over TCP, as a multiple of PyTorch's</text>",
    ]
    for i, (name, ratio) in enumerate(ratios.items()):
        y, length = TOP + ROW * i, round(unit * ratio)
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{name}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length}" height="18" fill="#3b78b5"/>',
            f'<text x="{LEFT + length + 6}" y="{y + 14}">{ratio:.2f}</text>',
        ]
    peer = round(LEFT + unit)
    parts += [
        f'<path d="M{peer} {TOP - 6}V{bottom + 2}" stroke="#e08a1e" stroke-width="2"/>',
        f'<text x="{peer}" y="{bottom + 18}" text-anchor="middle">TorchDistributor with DDP</text>',
    ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    table = LINE.findall((DOCS / "performance.md").read_text("utf-8"))
    (DOCS / "speed.svg").write_text(chart({name: float(ratio) for name, ratio in table}))
