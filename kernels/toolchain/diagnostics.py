"""Compiler output as the author needs it: at their own file and line, with TensorFlow's internals out of the way."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from opship.compatibility import installed_tensorflow
from opship.kernels.toolchain.planning import TREE

_LOCATED = re.compile(
    r"(?P<file>[^\s].*?)(?P<place>:\d+(?::\d+)?): +(?P<kind>(?:fatal )?error|warning|note)?:? ?(?P<text>.*)"
)
_INCLUDED_FROM = re.compile(r"(?:In file included| +) from (?P<file>.+?)(?P<place>:\d+(?::\d+)?)[,:]")
_EXCERPT = re.compile(r" *(\d+|\+\+\+)? \|")
_CHATTER = re.compile(r".*: (In |At global scope|At top level).*|compilation terminated.*| +inlined from .*")
_MOST_SHOWN = 10
_MOST_NOTES = 3
_WIDEST_LINE = 400
_FIXES = {
    r"Killed signal|out of memory|memory exhausted": "The compiler ran out of memory. Give it about 1.5 GB.",
    r"No space left on device": "Free some disk space, or move the build cache with OPSHIP_CACHE_DIR.",
    r"fatal error: (tensorflow|tsl|xla)/.*No such file": "This TensorFlow does not ship that header.",
    r"fatal error: .*No such file": "Add the header's folder with -I, or leave the file out with --exclude.",
    r"multiple definition of": "Leave one of the two files out with --exclude, or make the definition `static`.",
    r"cannot find -l": "Install that library's development package, or give the path of its .a or .so.",
}


@dataclass
class _Diagnostic:
    kind: str
    is_own: bool
    lines: list[str]
    notes: list[list[str]] = field(default_factory=list)


def explain(output: str, origins: Mapping[str, str]) -> str:
    """The errors or, when there are none, the warnings about the author's own files."""
    found = _parse(output, origins)
    errors = [diagnostic for diagnostic in found if diagnostic.kind != "warning"]
    chosen = errors or [diagnostic for diagnostic in found if diagnostic.is_own]
    blocks = list(dict.fromkeys(_render(diagnostic) for diagnostic in chosen))
    more = [f"... and {len(blocks) - _MOST_SHOWN} more."] if len(blocks) > _MOST_SHOWN else []
    return "\n".join(blocks[:_MOST_SHOWN] + more)


def fix_for(output: str) -> str:
    return next((fix for pattern, fix in _FIXES.items() if re.search(pattern, output)), "")


def _render(diagnostic: _Diagnostic) -> str:
    lines = diagnostic.lines + [line for note in diagnostic.notes[:_MOST_NOTES] for line in note]
    lines = [line.replace(f"{installed_tensorflow().headers}/", "") for line in lines]
    return "\n".join(line if len(line) <= _WIDEST_LINE else f"{line[:_WIDEST_LINE]}..." for line in lines)


def _parse(output: str, origins: Mapping[str, str]) -> list[_Diagnostic]:
    found: list[_Diagnostic] = []
    excerpt: list[str] = []  # Where source lines go; a list that nobody keeps, for lines of TensorFlow's.
    cause = ""  # The author's line that led into the header being reported on.
    for line in output.splitlines():
        match = _INCLUDED_FROM.fullmatch(line) or _LOCATED.fullmatch(line)
        own = _own_place(match, origins) if match else ""
        kind = match.groupdict().get("kind") if match else None
        if _EXCERPT.match(line):
            excerpt.append(line)
        elif match and kind == "note":
            note = [f"{own or match['file'] + match['place']}: note: {match['text']}"]
            if found:
                found[-1].notes.append(note)
            excerpt = note if own else []
        elif match and kind:
            inside = f"{match['file']}{match['place']}"
            text = f"{kind}: {match['text']}" + (f" (in {inside})" if cause and not own else "")
            found.append(_Diagnostic(kind, bool(own), [f"{own or cause or inside}: {text}"]))
            excerpt = found[-1].lines if own else []
        elif match:
            cause, excerpt = own or cause, []
        elif line.strip() and not _CHATTER.fullmatch(line):
            found.append(_Diagnostic("warning" if "warning:" in line else "error", True, [line]))
    return found


def _own_place(match: re.Match[str], origins: Mapping[str, str]) -> str:
    origin = origins.get(posixpath.normpath(match["file"]).removeprefix(f"{TREE}/"))
    return f"{origin}{match['place']}" if origin else ""
