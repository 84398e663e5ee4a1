"""Compare ways of judging code, on programs whose labels are known.

    python benchmarks/accuracy DATA.jsonl --agent local --take 10

Each line of DATA is a pair in HumanEvalFix's format (prompt, canonical_solution, buggy_solution), or one
Python program: {"code": "...", "buggy": true}. A seat is shown one program, alone in a new folder.

    examples   no model: run the docstring's own examples (the row's example_test, or else doctest)
    reviewer   one call that asks whether the code is correct
    vote       the majority of three such calls
    no-runs    rebut verify, with no shell for the seats and no run by the engine
    rebut      rebut verify

Each result is saved as it comes. Stop at any time: the same command goes on from there.
"""

import argparse
import json
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import methods
import programs
from scores import Result, table

from rebut import AgentError, RebutError


def judged(program: programs.Program, method: str, agent: str) -> Result:
    with tempfile.TemporaryDirectory(prefix="project-") as folder:
        root = Path(folder).resolve()
        (root / methods.FILE).write_text(program.code, encoding="utf-8")
        began = time.monotonic()
        if method == "examples":
            said = methods.examples(root, program.examples)
        else:
            said = methods.WITH_A_MODEL[method](root, agent)
        seconds = round(time.monotonic() - began, 2)
    return Result(
        agent,
        method,
        program.key,
        program.name,
        program.buggy,
        said.outcome,
        said.why,
        said.usage.tokens,
        seconds,
    )


def saved(file: Path, agent: str) -> dict[tuple[str, str], Result]:
    results = []
    for _, line in programs.json_lines(file) if file.exists() else ():
        try:
            results.append(Result(**json.loads(line)))
        except (ValueError, TypeError):
            continue  # A line that a kill cut short is simply done again.
    return {(result.method, result.key): result for result in results if result.agent == agent}


def measure(options: argparse.Namespace) -> int:
    stop = None if options.take is None else options.skip + options.take
    chosen = programs.load(options.data, slice(options.skip, stop))
    names = options.method or methods.NAMES
    done = saved(options.results, options.agent)
    wanted = {(method, program.key): program for program in chosen for method in names}
    options.results.parent.mkdir(parents=True, exist_ok=True)
    try:
        for (method, key), program in wanted.items():
            if options.report or (method, key) in done:
                continue
            about = f"{program.name} ({'buggy' if program.buggy else 'correct'}), {method}"
            try:
                result = done[method, key] = judged(program, method, options.agent)
            except AgentError as error:
                print(f"{about}: failed. {error}", file=sys.stderr)
                continue
            with options.results.open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps(asdict(result)))
            print(f"{about}: {result.outcome} in {result.seconds:.0f} s", file=sys.stderr)
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
    print(table({name: [done[k] for k in wanted if k[0] == name and k in done] for name in names}))
    print(f"\n{options.agent}, with 95% intervals. Each result is in {options.results}.")
    if missing := len(wanted.keys() - done.keys()):
        print(f"{missing} of {len(wanted)} results are missing. Run the command again for them.")
    return 4 if missing else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--agent", default="local:HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--method", action="append", choices=methods.NAMES, help="repeatable; default: all")
    parser.add_argument("--skip", type=int, default=0, help="rows to pass over")
    parser.add_argument("--take", type=int, help="rows to judge; default: all")
    parser.add_argument("--results", type=Path, default=Path(".rebut/accuracy/results.jsonl"))
    parser.add_argument("--report", action="store_true", help="only show the results so far")
    try:
        return measure(parser.parse_args())
    except (RebutError, OSError) as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
