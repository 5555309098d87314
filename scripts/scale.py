"""Measures how witan grows with the group and with the data, on synthetic scenarios.

Usage: python3 scripts/scale.py WITAN BACKEND CASE...

A case is summary:PARTIES:THRESHOLD, galois:PARTIES (a joined count, which makes
Galois keys), or vector:PARTIES:VALUES (needs NumPy). Each is run with real nodes and
compared with its plaintext run. Needs Linux, for /proc.

In the Galois case an earlier job deals the keyset and the combiner then restarts, so
that its peak memory is that of the count and its keys alone.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]
COMBINER = "p000"


def names(count: int) -> list[str]:
    return [f"p{i:03}" for i in range(count)]


def summary(folder: Path, parties: int, threshold: int) -> Json:
    for name in names(parties):
        (folder / f"{name}.csv").write_text("x\n" + "".join(f"{random.gauss(50, 10):.2f}\n" for _ in range(100)))
    return {
        "parties": [{"name": name, "data": f"{name}.csv"} for name in names(parties)],
        "threshold": threshold,
        "jobs": [{"name": "job", "analysis": "summary", "columns": ["x"]}],
    }


def galois(folder: Path, parties: int) -> Json:
    members: list[Json] = [{"name": name} for name in names(parties)]
    for member, column in zip(members, "xy"):
        member["data"] = f"{column}.csv"
        (folder / member["data"]).write_text(f"id,{column}\n" + "".join(f"{i},{random.random():.3f}\n" for i in range(1000)))
    job = {"name": "job", "analysis": "count", "join": "id", "where": ["x > 0.5", "y > 0.5"]}
    (folder / "product.star").write_text('release("p", column("x > 0.5") * column("y > 0.5"))\n')
    return {
        "parties": members,
        "jobs": [{"name": "keyset", "script": "product.star", "join": "id"}, job],
        "faults": [{"party": COMBINER, "job": "job", "at": "approve", "do": "restart", "for": "1ms"}],
    }


def vector(folder: Path, parties: int, values: int) -> Json:
    import numpy

    for name in names(parties):
        numpy.save(folder / f"{name}.npy", numpy.random.default_rng().uniform(-1, 1, values).astype("float32"))
    return {
        "parties": [{"name": name, "data": f"{name}.npy", "weight": 1 + i} for i, name in enumerate(names(parties))],
        "jobs": [{"name": "job", "analysis": "vector_mean", "shape": [values], "range": [-1, 1]}],
    }


def combiner_peak(parent: int) -> int:
    """Returns the combiner's peak resident bytes so far, or 0 if it is not running."""
    try:
        children = [child for task in Path(f"/proc/{parent}/task").iterdir() for child in (task / "children").read_text().split()]
        for child in sorted(children, key=int):
            if COMBINER.encode() in Path(f"/proc/{child}/cmdline").read_bytes():
                return 1024 * int(Path(f"/proc/{child}/status").read_text().split("VmHWM:")[1].split()[0])
    except (OSError, IndexError):
        pass  # a process ended meanwhile
    return 0


def measure(witan: str, backend: str, case: str, folder: Path) -> Json:
    kind, *numbers = case.split(":")
    scenario = {"summary": summary, "galois": galois, "vector": vector}[kind](folder, *map(int, numbers))
    path = folder / "scenario.yaml"
    path.write_text(json.dumps({"version": 1, **scenario}))
    command = [witan, "simulate", str(path), "--json"]
    peak = 0
    with subprocess.Popen([*command, "--backend", backend, "--keep", str(folder / "homes")], stdout=subprocess.PIPE) as run:
        while run.poll() is None:
            peak = combiner_peak(run.pid) or peak
            time.sleep(0.05)
        output = run.communicate()[0]
    if run.returncode != 0:
        sys.exit(f"{case} failed: {output.decode()}")
    got = json.loads(output)
    if got["results"] != json.loads(subprocess.check_output([*command, "--plain"]))["results"]:
        sys.exit(f"{case} differs from its plaintext run")
    return {"case": case, "backend": got["backend"], "seconds": got["timings"], "bytes": got["bytes"], "combiner_peak_bytes": peak}


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    for one in sys.argv[3:]:
        with tempfile.TemporaryDirectory() as scratch:
            print(json.dumps(measure(sys.argv[1], sys.argv[2], one, Path(scratch))), flush=True)
