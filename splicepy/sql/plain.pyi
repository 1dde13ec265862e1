from splicepy.sql.literals import Literal

def read_plain(text: str) -> tuple[int, str, tuple[str, ...], list[Literal]] | None:
    """The statement's offset and text, its shape and its literals."""
