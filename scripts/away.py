"""Runs examples/bootstrap on four real nodes, three of which are dead while it computes.

Usage: python3 scripts/away.py WITAN BACKEND [MODE...]

A mode is local or collective; the default is local, local (with the stored keys),
collective, collective. Each is one job, and prints one line of JSON. The combiner
is held at the start of its computation until the others have been killed, and they
are started again only once it has reached the release.
"""

import json
import math
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from queue import Queue
from typing import Any

Json = dict[str, Any]
EXAMPLE = Path(__file__).resolve().parent.parent / "examples" / "bootstrap"
NAMES = ["east", "north", "south", "west"]
LEAST_BOOTSTRAPPINGS, LEAST_BITS = 3, 10


class Node:
    def __init__(self, witan: str, folder: Path, name: str) -> None:
        self.name, self.folder, self.log = name, folder, folder / f"{name}.log"
        self.command = [witan, "--home", str(folder / name), "--passphrase-file", str(folder / "passphrase")]
        self.process: subprocess.Popen[str] | None = None

    def run(self, *arguments: str) -> str:
        return subprocess.run([*self.command, *arguments], cwd=self.folder, check=True, capture_output=True, text=True).stdout.strip()

    def ask(self, *arguments: str) -> Any:
        return json.loads(self.run(*arguments, "--json"))

    def serve(self, *arguments: str) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*self.command, "serve", *arguments], cwd=self.folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
            )

    def kill(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()
            self.process = None

    def until(self, holds: Callable[[Json], bool]) -> Json:
        """Returns the first status that holds."""
        while self.process is not None and self.process.poll() is None:
            try:
                status: Json = self.ask("status")
            except subprocess.CalledProcessError:
                pass  # it has yet to open its socket
            else:
                if any(job["state"] == "failed" for job in status["jobs"]):
                    sys.exit(f"a job failed at {self.name}: {status['jobs']}")
                if holds(status):
                    return status
            time.sleep(0.1)
        sys.exit(f"{self.name} has stopped")

    def peak_bytes(self) -> int:
        assert self.process is not None
        return 1024 * int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0])

    def disk_bytes(self) -> int:
        return sum(path.stat().st_size for path in (self.folder / self.name).rglob("*") if path.is_file())


class Phases:
    """The combiner's control line, on which it waits before each phase."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process, self.began = process, dict[str, float]()
        self.held: Queue[Json] = Queue()
        threading.Thread(target=self.listen, daemon=True).start()

    def listen(self) -> None:
        for line in self.process.stdout or []:
            event = json.loads(line)
            self.began[event["Phase"]] = time.monotonic()
            if event["Phase"] in ("compute", "decrypt"):
                self.held.put(event)
            elif event["Phase"]:
                self.resume(event)
        self.held.put({"Phase": "its end"})

    def reach(self, phase: str) -> Json:
        event = self.held.get()
        if event["Phase"] != phase:
            sys.exit(f"the combiner came to {event['Phase']}, not to {phase}")
        return event

    def resume(self, event: Json) -> None:
        print(json.dumps({"Resume": event["ID"]}), file=self.process.stdin, flush=True)


def say(text: str) -> None:
    print(time.strftime("%X"), text, file=sys.stderr, flush=True)


def found(nodes: list[Node], backend: str) -> Phases:
    combiner = nodes[0]
    (combiner.folder / "passphrase").write_text(secrets.token_hex())
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    for node in nodes:
        node.run("init", node.name, *(["--listen", address] if node is combiner else []))
    group = combiner.run("group", "create", *(f"{name}.card" for name in NAMES), "--combiner", combiner.name, "--out", "group.yaml")
    for node in nodes:
        node.serve("group.yaml", "--id", group, "--backend", backend, *(["--simulated"] if node is combiner else []))
    assert combiner.process is not None
    phases = Phases(combiner.process)
    for node in nodes:
        node.until(lambda status: status["state"] == "ready")
    return phases


def propose(nodes: list[Node], mode: str) -> str:
    folder = nodes[0].folder
    (folder / "contagion.star").write_text((EXAMPLE / "contagion.star").read_text())
    (folder / "job.yaml").write_text(f"version: 1\nname: {mode}\nscript: contagion.star\nbootstrap: {mode}\ntrust_combiner: true\n")
    job = nodes[0].run("job", "submit", "job.yaml", "--data", str(EXAMPLE / f"{NAMES[0]}.csv"))
    for node in nodes[1:]:
        node.until(lambda status: any(j["id"].startswith(job) for j in status["jobs"]))
        node.run("job", "approve", job, "--data", str(EXAMPLE / f"{node.name}.csv"))
    return job


def alone(status: Json) -> bool:
    return not any(party["online"] and not party.get("self") for party in status["parties"])


def measure(nodes: list[Node], phases: Phases, backend: str, mode: str, want: list[float]) -> Json:
    combiner, others = nodes[0], nodes[1:]
    before = others[0].ask("status")["usage"]
    job = propose(nodes, mode)
    plan = combiner.ask("job", "show", job)["plan"]
    out: Json = {"mode": mode, "backend": before["backend"], "presets": plan["presets"]}
    out |= {key: plan[key] for key in ("bootstrappings", "bootstrap_passes", "refreshes")}
    out |= {"planned_key_bytes": plan["key_bytes"], "planned_core_seconds": plan["time_ns"] / 1e9}
    say(f"{mode}: approved")
    if mode == "local":
        held = phases.reach("compute")
        for node in others:
            node.until(lambda status: status["jobs"][-1].get("phase") == "compute")
        usage = others[0].ask("status")["usage"]
        out["follower_peak_bytes"] = others[0].peak_bytes()
        for node in others:
            node.kill()
        combiner.until(alone)
        say("three nodes are dead, and the combiner begins")
        began = time.monotonic()
        phases.resume(held)
        held = phases.reach("decrypt")
        out["online_while_computing"] = 1 if alone(combiner.ask("status")) else "more than the combiner"
        say("the combiner has reached the release, and the three start again")
        for node in others:
            node.serve("--backend", backend)
    else:
        held, began = phases.reach("decrypt"), phases.began["input"]
    phases.resume(held)
    results = []
    for node in nodes:
        node.until(lambda status: status["jobs"][-1]["state"] == "done")
        results.append(node.ask("job", "result", job)["result"]["distress"])
    last = others[0].ask("status")["usage"]
    if mode == "local":
        last["sent"] += usage["sent"]  # its counts began again
    else:
        usage = last
    key_bytes = usage["key_bytes"] - before["key_bytes"]
    error = max(abs(x - y) for got in results for x, y in zip(got, want, strict=True))
    return out | {
        "key_bytes_from_a_party": key_bytes,
        "other_bytes_from_a_party": last["sent"] - before["sent"] - key_bytes,
        "key_seconds": round((usage["key_time_ns"] - before["key_time_ns"]) / 1e9, 2),
        "compute_seconds": round(phases.began["decrypt"] - began, 2),
        "result": results[0],
        "planned_bits": round(-math.log2(plan["releases"][0]["precision"]), 1),
        "bits": round(-math.log2(max(error, 2**-52)), 1),
        "combiner_peak_bytes": combiner.peak_bytes(),
        "combiner_disk_bytes": combiner.disk_bytes(),
        "follower_disk_bytes": others[0].disk_bytes(),
    }


def expected() -> list[float]:
    """Computes the script's result in the clear, with the true sigmoid."""
    tables = [[line.split(",") for line in (EXAMPLE / f"{name}.csv").read_text().split()[1:]] for name in NAMES]
    distress = [0.0] * len(NAMES)
    for _ in range(5):
        scores = [sum(8 * float(rows[i][2]) + 2 * float(rows[i][1]) * d for rows, d in zip(tables, distress)) - 2 for i in range(len(NAMES))]
        distress = [1 / (1 + math.exp(-score)) for score in scores]
    return distress


def main(witan: str, backend: str, modes: list[str], folder: Path) -> None:
    nodes = [Node(witan, folder, name) for name in NAMES]
    try:
        phases = found(nodes, backend)
        for mode in modes:
            out = measure(nodes, phases, backend, mode, expected())
            print(json.dumps(out), flush=True)
            if out["bits"] < LEAST_BITS or mode == "local" and (out["bootstrappings"] < LEAST_BOOTSTRAPPINGS or out["online_while_computing"] != 1):
                sys.exit("that falls short")
    except BaseException as error:
        for node in nodes:
            say(f"the log of {node.name} ends:\n{node.log.read_text()[-1500:] if node.log.exists() else ''}")
        if isinstance(error, subprocess.CalledProcessError):
            say(error.stdout + error.stderr)
        raise
    finally:
        for node in nodes:
            node.kill()


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(str(Path(sys.argv[1]).resolve()), sys.argv[2], sys.argv[3:] or ["local", "local", "collective", "collective"], Path(scratch))
