"""Users' text files as their editors and spreadsheets save them."""

import charset_normalizer

# Among more than these, a short file is often guessed wrong.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decode(data: bytes, encoding: str | None = None, key: str | None = None) -> tuple[str, str]:
    """The text without a byte-order mark, and its encoding. `key` is where a user names one."""
    matches = charset_normalizer.from_bytes(
        data,
        cp_isolation=[encoding] if encoding else _ENCODINGS,
        threshold=100,  # Tables of numbers are not the prose that the default expects.
        preemptive_behaviour=False,
        enable_fallback=False,
    )
    # They are ranked as prose, which can put rare Chinese characters behind their own garbling.
    best = next((each for each in matches if each.encoding == "utf_8"), matches.best())
    remedy = f"name its encoding in {key}" if key else "save it as UTF-8"
    if best is None:
        raise ValueError(
            f"expected text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}; {remedy}"
        )
    if (at := (text := str(best)).find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise ValueError(
            f"expected text, got a NUL byte in line {line:,}; remove it, or if the file is UTF-16 "
            f"with no byte-order mark, {remedy}"
        )
    return text, best.encoding
