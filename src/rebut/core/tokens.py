"""A size in tokens, without a tokenizer."""


def estimate_tokens(text: str) -> int:
    """Errs high: small models spend nearly a token on each byte of a script other than Latin."""
    plain = len(text.encode("ascii", errors="ignore"))
    other = len(text.encode(errors="replace")) - plain
    return round(plain / 3.3 + other * 0.8)
