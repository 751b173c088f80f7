"""HTML parsing shared by the HTML readers."""

from typing import TYPE_CHECKING

from bot.importer.readers.files import ExportFile

if TYPE_CHECKING:
    from lxml.etree import _Element as Element


def parse_html(file: ExportFile, text: str, is_last: bool = True) -> Element:
    """Parse `text`, a page or fragment of `file`. If `is_last` is true, it must close `<html>`."""
    from lxml import etree

    if is_last and "</html>" not in text[-1000:]:
        raise file.make_error("page_cut_short")
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, collect_ids=False)
    page = etree.fromstring(text.encode(), parser)
    # lxml recovers from invalid markup, but drops the rest of a page that exceeds its limits.
    if page is None or parser.error_log.filter_from_fatals():
        raise file.make_error("page_damaged")
    return page


def format_element(element: Element) -> str:
    """Return the words of `element`, or its markup if it has none, for an error message."""
    from lxml import etree

    words = " ".join(map(str, element.itertext())).split()
    return " ".join(words or etree.tostring(element, encoding="unicode").split())


def get_element_text(element: Element) -> str:
    """Return the text content of `element`, with each `<br>` converted to a newline."""
    if len(element) == 0:
        return (element.text or "").strip(" \n")
    for line_break in element.iter("br"):
        line_break.tail = "\n" + (line_break.tail or "")
    return "".join(map(str, element.itertext())).strip(" \n")
