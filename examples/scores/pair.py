"""Cut two systems out of a file of per-case scores, ready for `evalgate compare`."""

import argparse
import csv
import gzip
import shlex
from collections import defaultdict
from pathlib import Path

Rows = list[dict[str, str]]


def rows_by_system(path: Path) -> dict[str, Rows]:
    """Each system's rows, without the `system` column."""
    opener = gzip.open if path.suffix == ".gz" else open
    systems = defaultdict(list)
    with opener(path, "rt", encoding="utf-8", newline="") as file:
        reader = csv.DictReader(file)
        if "system" not in (reader.fieldnames or []):
            raise ValueError("it has no `system` column")
        for row in reader:
            systems[row.pop("system")].append(row)
    return dict(systems)


def write_rows(path: Path, rows: Rows) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, fieldnames=list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a CSV with a `system` column; may be gzipped")
    parser.add_argument("baseline_system")
    parser.add_argument("current_system")
    parser.add_argument("out_dir", type=Path, help="where baseline.csv and current.csv go")
    args = parser.parse_args()

    try:
        systems = rows_by_system(args.file)
    except (OSError, ValueError) as error:
        parser.error(f"can't read {args.file}: {error}. See docs/evidence.md for the score files.")
    for name in (args.baseline_system, args.current_system):
        if name not in systems:
            choices = "".join(f"\n  {system}" for system in sorted(systems))
            parser.error(f"{args.file} has no system {name!r}. Pick one of:{choices}")

    args.out_dir.mkdir(parents=True, exist_ok=True)
    baseline, current = args.out_dir / "baseline.csv", args.out_dir / "current.csv"
    write_rows(baseline, systems[args.baseline_system])
    write_rows(current, systems[args.current_system])
    print("Next:", shlex.join(["evalgate", "compare", str(baseline), str(current)]))


if __name__ == "__main__":
    main()
