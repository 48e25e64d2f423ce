"""Runs Numba's built-in CUDA tests, and counts those that launch a kernel separately. Start it under `simgpu run`.

One worker process runs the tests in order. When a test hangs, crashes or leaves a fault, a new worker takes over.
"""

import argparse
import faulthandler
import json
import os
import subprocess
import sys
import tempfile
import unittest
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

PACKAGE = "numba.cuda.tests."
HERE = Path(__file__).parent
PASSED, FAILED, SKIPPED, DIED = "passed", "failed", "skipped", "hung or crashed"


@dataclass
class Record:
    test: str
    outcome: str
    launched: bool = False
    detail: str = ""


def entries(name: str) -> list[str]:
    lines = (HERE / name).read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def cases(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from cases(test)
        else:
            yield test


def name_of(test: unittest.TestCase) -> str:
    return test.id().removeprefix(PACKAGE)


def read(log: Path) -> dict[str, Record]:
    """The last record of each test."""
    records = (Record(**json.loads(line)) for line in log.read_text().splitlines())
    return {record.test: record for record in records}


def run_one(test: unittest.TestCase) -> tuple[str, str]:
    result = unittest.TestResult()
    result.buffer = True
    # A suite of one sets up the test's class too.
    unittest.TestSuite([test]).run(result)
    if not result.wasSuccessful():
        traces = [trace for _, trace in result.errors + result.failures]
        return FAILED, traces[0] if traces else "it passed, and Numba expects it to fail"
    return (SKIPPED, result.skipped[0][1] or "no reason given") if result.skipped else (PASSED, "")


def work(log: Path, prefixes: list[str], seconds: float) -> None:
    """Runs the tests that have no record yet. Exits with 0 only when none is left."""
    from numba.cuda.cudadrv import driver
    from numba.testing.loader import TestLoader

    def write(record: Record) -> None:
        with log.open("a") as file:
            print(json.dumps(asdict(record)), file=file)

    def launch_kernel(*arguments: Any, **keywords: Any) -> None:
        if not record.launched:
            record.launched = True
            write(record)
        real_launch_kernel(*arguments, **keywords)

    record = Record("", DIED)
    real_launch_kernel, driver.launch_kernel = driver.launch_kernel, launch_kernel
    done = read(log)
    for test in cases(TestLoader().loadTestsFromName(PACKAGE.rstrip("."))):
        if name_of(test) in done or not name_of(test).startswith(tuple(prefixes or [""])):
            continue
        # This stands unless the test comes back.
        record = Record(name_of(test), DIED)
        write(record)
        faulthandler.dump_traceback_later(seconds, exit=True, file=sys.stderr)
        record.outcome, record.detail = run_one(test)
        faulted = driver.driver.lib.cuCtxSynchronize() in range(700, 720)
        faulthandler.cancel_dump_traceback_later()
        write(record)
        if faulted:
            os._exit(1)


def supervise(log: Path) -> None:
    worker = [sys.executable, *sys.argv, "--worker", "--log", str(log)]
    before = -1
    while subprocess.run(worker, stdout=subprocess.DEVNULL, check=False).returncode:
        if len(read(log)) == before:
            sys.exit("the worker fails outside any test")
        before = len(read(log))


def report(records: list[Record]) -> bool:
    """Prints the counts, and says whether every failure is a known one."""
    not_ours, known = entries("numba_skips.txt"), entries("numba_failures.txt")
    for record in records:
        if record.outcome == SKIPPED and record.detail not in not_ours:
            record.outcome, record.detail = FAILED, f"skipped: {record.detail}"
    failures = [record for record in records if record.outcome in (FAILED, DIED)]
    for record in failures:
        if record.test not in known:
            print(f"NEW FAILURE {record.test}: {record.outcome}\n{record.detail}")
    for record in records:
        if record.outcome == PASSED and record.test in known:
            print(f"{record.test} passes now: take it out of numba_failures.txt")
    for title, launched in (("launched a kernel", True), ("launched none", False)):
        counts = Counter(record.outcome for record in records if record.launched == launched)
        outcomes = ", ".join(f"{counts[outcome]} {outcome}" for outcome in (PASSED, FAILED, DIED, SKIPPED))
        print(f"{counts.total()} tests {title}: {outcomes}")
    return bool(records) and all(record.test in known for record in failures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", help="run only tests whose names start so, such as cudapy.test_atomics")
    parser.add_argument("--timeout", type=float, default=300, help="seconds after which a test has hung")
    parser.add_argument("--log", type=Path, help="keep each test's record here, and skip those that it has")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        work(options.log, options.prefixes, options.timeout)
        return
    with tempfile.NamedTemporaryFile() as scratch:
        log = options.log or Path(scratch.name)
        log.touch()
        supervise(log)
        sys.exit(not report(list(read(log).values())))


if __name__ == "__main__":
    main()
