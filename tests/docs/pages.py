"""Reading the Markdown pages: their code blocks, their headings, and the commands that they show."""

import re
import textwrap

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "data/README.md"]
_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def name(page):
    return str(page.relative_to(ROOT))


def blocks(page, language):
    found = _BLOCK.findall(page.read_text(encoding="utf-8"))
    return [textwrap.dedent(body) for kind, body in found if kind == language]


def prose(page):
    return _BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def section(page, heading):
    """The prose from this heading to the next of any level."""
    return re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^#|\Z)", prose(page), re.DOTALL | re.MULTILINE)[1]


def listed_names(page, heading):
    """The names in the first column of a section's table."""
    cells = re.findall(r"^\| (.+?) \|", section(page, heading), re.MULTILINE)
    return set(re.findall(r"`(.+?)`", " ".join(cells)))


def session(block):
    """Each command of a console block, with the lines shown below it."""
    for step in re.split(r"(?m)^\$ ", block.replace("\\\n", " "))[1:]:
        command, *shown = step.splitlines()
        yield command.strip(), shown


def lines_not_in(shown, *streams):
    """The lines that no stream holds in that order. Spaces and line breaks do not count, and `...` is any text."""
    rests, absent = ["".join(stream.split()) for stream in streams], []
    for line in shown:
        pattern = re.compile(".*?".join(map(re.escape, "".join(line.split()).split("..."))))
        for index, rest in enumerate(rests):
            if found := pattern.search(rest):
                rests[index] = rest[found.end() :]
                break
        else:
            absent.append(line)
    return absent
