"""Times cubekv beside its peers on TPC-DS, and prints how each goal stands."""

import argparse
import sys
from collections.abc import Callable

import build
import concepts
import lab
import queries
import reads
import refresh
import scale
import serve
import wide
from result import Result
from workspace import Workspace

GROUPS: dict[str, Callable[[Workspace], list[Result]]] = {
    "lookups": reads.lookups,
    "rollups": reads.rollups,
    "build": build.store_sales_cube,
    "process": reads.process,
    "sql": queries.dashboard,
    "serve": serve.queries,
    "segments": refresh.lookups,
    "distinct": refresh.distinct,
    "refresh": refresh.one_day,
    "memory": refresh.memory,
    "growth": refresh.growth,
    "estimate": lab.estimates,
    "advice": lab.advice,
    "filter": lab.last_column,
    "order": lab.order,
    "concepts": concepts.cube_select,
    **wide.GROUPS,
    "spark": scale.spark,
    "large": scale.large,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/compare", description=__doc__)
    parser.add_argument(
        "groups",
        nargs="*",
        help=f"any of {', '.join(GROUPS)}; `wide` is all that start so; by default all but `large`",
    )
    parser.add_argument("--check", action="store_true", help="exit non-zero if a goal is missed")
    parser.add_argument("--scale", type=int, default=10, help="the TPC-DS scale factor (default 10)")
    arguments = parser.parse_args()
    arguments.groups = [
        own for group in arguments.groups for own in (wide.GROUPS if group == "wide" else [group])
    ]
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"unknown group {', '.join(unknown)}; the groups are {', '.join(GROUPS)}")

    results: list[Result] = []
    with Workspace(arguments.scale) as workspace:
        for group in arguments.groups or [group for group in GROUPS if group != "large"]:
            for result in GROUPS[group](workspace):
                print(result, flush=True)
                results.append(result)
    worst = min((result for result in results if result.goal), key=Result.margin)
    print(f"worst: {worst.work}, {worst.ratio():.2f}x for a goal of {worst.goal:g}x")
    return int(arguments.check and worst.margin() < 1)


if __name__ == "__main__":
    sys.exit(main())
