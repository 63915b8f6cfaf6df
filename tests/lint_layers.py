"""Checks the layers of core/ and fs/, under the current folder. `make lint-layers` runs it."""

import graphlib
import re
import sys
from pathlib import Path

# From the top. A folder includes itself and those of later rows, but not the others of its row.
LAYERS = [
    ["fs/commands", "fs/python"],
    ["fs/mount", "fs/library"],
    ["fs/terminal", "fs/options", "fs/tree"],
    ["core/compare"],
    ["core/open"],
    ["core/combine"],
    ["core/convert"],
    ["core/assemble"],
    ["core/formats", "core/analysis"],
    ["core/ops", "core/remote"],
    ["core/json"],
    ["core/model"],
    ["core/dtypes", "core/io"],
    ["core/base"],
]
DEPTHS = {layer: depth for depth, row in enumerate(LAYERS) for layer in row}
PROGRAM_LAYERS = {"fs/commands", "fs/mount"}

FILE_SYSTEM_CALL = re.compile(
    r"""(?P<member>(?:\.|->)\s*)? \b(?P<name>(?:
        open(?:at2?)? | creat | f(?:d|re)?open | tmpfile | mko?stemps? | mkdtemp
        | [fl]?stat | fstatat | statx | f?statv?fs | [fl]?(?:get|list)xattr
        | p(?:read|write)(?:v2?)? | lseek | sendfile | copy_file_range | readahead | posix_fadvise
        | (?:fd)?opendir | readdir(?:_r)? | scandir(?:at)? | getdents | glob | n?ftw | fts_open
        | readlink(?:at)? | realpath | canonicalize_file_name
        | getcwd | get_current_dir_name | f?chdir | e?access | euidaccess | faccessat
        | mkdir(?:at)? | rmdir | (?:un|sym)link(?:at)? | rename(?:at2?)? | f?truncate
        | f?ch(?:mod|own)(?:at)? | f(?:data)?sync | flock
    )(?:64)?) \s*\(""",
    re.VERBOSE,
)
LOCALE_CALL = re.compile(
    r"""\b(?P<name>
        strto(?:d|f|ld) | atof | v?s?scanf | strn?casecmp | strcasestr | strcoll | strftime
        | is(?:alpha|alnum|blank|cntrl|graph|lower|print|punct|space|upper) | to(?:lower|upper)
        | fnmatch | regcomp | strerror(?:_r)? | vs?n?printf | setlocale
        | sn?printf(?=\([^;]*"[^";]*%[-+\ \#0-9.*]*L?[aefgAEFG])
    )\(""",
    re.VERBOSE,
)
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(["<])([^">\n]+)', re.MULTILINE)
FUSE_HEADER = re.compile(r"(^|/)[fc]use[^/]*(\.h$|/)")
COMMENT_OR_LITERAL = re.compile(
    r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL
)


def layer_of(path):
    """None for a file that lies in no layer."""
    layer = "/".join(path.split("/")[:-1][:2])
    return layer if layer in DEPTHS else None


def without(text, starts):
    """Drops the comments and literals that start with one of `starts`, but not their newlines."""
    return COMMENT_OR_LITERAL.sub(
        lambda found: " " + "\n" * found[0].count("\n") if found[0][0] in starts else found[0], text
    )


def is_ours(include):
    return include[1] == '"' or include[2].startswith(("core/", "fs/", "tests/", "."))


def include_fault(layer, include):
    header = include[2]
    if not is_ours(include):
        is_misplaced = FUSE_HEADER.search(header) and layer not in PROGRAM_LAYERS
        return f"{layer}/ may not know FUSE" if is_misplaced else None
    target = None if ".." in header.split("/") else layer_of(header)
    if target is None:
        return f"{header} is in no layer; name a header of core/ or fs/ by its whole path"
    if target == layer or DEPTHS[target] > DEPTHS[layer]:
        return None
    return (
        f"the include of {header} points {'up' if DEPTHS[target] < DEPTHS[layer] else 'sideways'}"
    )


def file_faults(path, layer, text):
    """Yields a match, which tells the line, and a message."""
    for include in INCLUDE.finditer(without(text, "/")):
        if fault := include_fault(layer, include):
            yield include, fault
    if layer != "core/json" and (name := re.search("cjson", text, re.IGNORECASE)):
        yield name, "only core/json/ may name cJSON"
    if layer not in {*PROGRAM_LAYERS, "core/io"}:
        for call in FILE_SYSTEM_CALL.finditer(without(text, "/\"'")):
            if not call["member"]:
                yield call, f"{call['name']}() uses the file system, which is for core/io/"
    if (
        path.startswith(("core/", "fs/tree/", "fs/options/", "fs/library/"))
        and path != "core/base/text.c"
    ):
        for call in LOCALE_CALL.finditer(without(text, "/")):
            yield call, f"{call['name']}() depends on the locale; see core/base/text.h"


def circles(sources):
    """Finds cycles of includes. x.c and x.h count as one module."""
    graph = {}
    for path, text in sources.items():
        module = path.rpartition(".")[0]
        headers = (found[2] for found in INCLUDE.finditer(without(text, "/")) if is_ours(found))
        included = [header.rpartition(".")[0] for header in headers]
        graph.setdefault(module, []).extend(other for other in included if other != module)
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            yield f"{circle[0]}: includes go in a circle: {' -> '.join(circle)}"
            graph[circle[0]] = [other for other in graph[circle[0]] if other != circle[1]]


def faults():
    files = sorted(p for top in ("core", "fs") for p in Path(top).rglob("*") if p.is_file())
    sources = {str(path): path.read_text() for path in files if path.suffix in (".c", ".h")}
    if not sources:
        yield "no C files in core/ or fs/"
    for path in map(str, files):
        if (layer := layer_of(path)) is None:
            yield f"{path}: the file is in no layer"
            continue
        for match, message in file_faults(path, layer, sources.get(path, "")):
            line = match.string.count("\n", 0, match.start()) + 1
            yield f"{path}:{line}: {message}"
    yield from circles(sources)


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or 0)
