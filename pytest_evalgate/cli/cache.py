"""`evalgate cache [--clear [KIND]]`"""

import argparse
from contextlib import closing
from pathlib import Path

from pytest_evalgate.records.errors import InputError, suggest
from pytest_evalgate.report.console import AddParser, print_lines
from pytest_evalgate.text.layout import Line
from pytest_evalgate.text.sanitize import escape_ci_commands, one_line

_ALL = "all"


def add_to(add_parser: AddParser) -> None:
    parser = add_parser(
        "cache",
        help="show or clear the cache of model replies",
        description="Show what this project's .evalgate_cache holds, by kind.",
    )
    parser.add_argument(
        "--clear", nargs="?", const=_ALL, metavar="KIND", help="delete everything, or one kind"
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from pytest_evalgate.files.project import CACHE_FOLDER, project_root
    from pytest_evalgate.llm.cache import Cache

    here = Path.cwd()
    with closing(Cache(project_root(here / CACHE_FOLDER, here) / CACHE_FOLDER)) as cache:
        if options.clear is not None:
            kind = None if options.clear == _ALL else options.clear
            if kind is not None and (held := cache.sizes()) and kind not in held:
                raise InputError(f"The cache holds no {kind!r}. {suggest(kind, held)}")
            cache.clear(kind)
            if cache.problem:
                raise InputError(f"{cache.folder} can't be cleared: {cache.problem}.")
        sizes = cache.sizes()
    width = max(map(len, ["kind", *sizes]))
    rows = [
        f"{kind:<{width}} {size.entries:>9,} {size.bytes / 1000:>9,.1f}"
        for kind, size in sizes.items()
    ]
    header = f"{'kind':<{width}} {'entries':>9} {'kB':>9}"
    title = escape_ci_commands(one_line(str(cache.folder)))
    lines = [title, header, *map(escape_ci_commands, rows)] if rows else [f"{title} is empty."]
    print_lines(map(Line, lines))
    return 0
