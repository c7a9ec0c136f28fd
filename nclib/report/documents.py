"""Text from the package's Jinja templates, and an HTML page that works offline."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

_TEMPLATES = Environment(
    loader=PackageLoader("nclib", ""),
    autoescape=select_autoescape(["html.jinja"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # the explorer's data is megabytes


def render(template: str, **values: Any) -> str:
    """Fill a template, given by its path in `nclib`. One that ends in .html.jinja escapes its values."""
    return _TEMPLATES.get_template(template).render(values)


def page(title: str, body: str) -> str:
    """Wrap a body of HTML in a page whose security policy makes the browser refuse any request."""
    return render("report/templates/document.html.jinja", title=title, body=body)
