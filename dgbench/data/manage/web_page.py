"""What a server means when it answers with a page instead of the file.

Google Drive does so for large files: a form whose hidden fields confirm the download, or formerly a
link. It also states a spent quota in a page. gdown 7.0 looks for the same three things.
"""

from html.parser import HTMLParser
from urllib.parse import urlencode, urljoin

_MAX_TEXT = 300


class WebPage(HTMLParser):
    def __init__(self, content: bytes) -> None:
        super().__init__()
        self._link: str | None = None
        self._fields: dict[str, str] = {}
        self._in_form = False
        self._texts = {"title": "", "p": ""}
        self._collecting: str | None = None
        self.feed(content.decode(errors="replace"))

    @property
    def message(self) -> str:
        """Drive's own explanation, else the title."""
        return " ".join((self._texts["p"] or self._texts["title"]).split())[:_MAX_TEXT]

    def confirmation(self, own_url: str) -> str | None:
        """The address that gives the file, if the page offers one."""
        if self._link is None:
            return None
        url = urljoin(own_url, self._link)
        return f"{url}{'&' if '?' in url else '?'}{urlencode(self._fields)}" if self._fields else url

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attrs}
        if tag == "form" and values.get("id") == "download-form":
            self._link, self._in_form = values.get("action", ""), True
        elif tag == "input" and self._in_form and values.get("type") == "hidden" and "name" in values:
            self._fields[values["name"]] = values.get("value", "")
        elif tag == "a" and self._link is None and values.get("href", "").startswith("/uc?export=download"):
            self._link = values["href"]
        elif tag == "title" or (tag == "p" and values.get("class") == "uc-error-subcaption"):
            self._collecting = tag

    def handle_endtag(self, tag: str) -> None:
        if tag == "form":
            self._in_form = False
        elif tag == self._collecting:
            self._texts[tag] += " "
            self._collecting = None

    def handle_data(self, data: str) -> None:
        if self._collecting:
            self._texts[self._collecting] += data
