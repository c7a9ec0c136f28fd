"""An HTML page that works offline."""

from html import escape

_POLICY = (  # the page itself needs no eval, but tools that drive a browser do
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; "
    "style-src 'unsafe-inline'; img-src data: blob:"
)


def page(title: str, body: str) -> str:
    """Wrap a body in an HTML page whose security policy makes the browser refuse any request."""
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>{escape(title)}</title></head><body>{body}</body></html>\n"
    )
