"""What `rebut mcp` costs its clients: bytes, hand-off and memory. Linux only.

    python benchmarks/mcp_server.py

Three debaters say 2,000 characters a turn. A hand-off runs from sending one turn to the next seat's brief.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

SEATS = "abc"
TURN = "word " * 400


class Client:
    """Bare JSON-RPC, so that the time is the server's."""

    def __init__(self, server):
        self.server, self.numbers, self.answers, self.text_bytes = server, count(), {}, 0

    def send(self, method, **params):
        number = next(self.numbers)
        message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
        print(json.dumps(message), file=self.server.stdin, flush=True)
        return number

    def answer(self, number):
        while number not in self.answers:
            message = json.loads(self.server.stdout.readline())
            self.answers[message["id"]] = message["result"]
        return self.answers.pop(number)

    def ask(self, tool, **arguments):
        return self.send("tools/call", name=tool, arguments=arguments)

    def result(self, number):
        text = self.answer(number)["content"][0]["text"]
        self.text_bytes += len(text.encode())
        return json.loads(text)


def debate(client, id, rounds):
    """Gives the seconds of each hand-off."""
    config = {"agents": list(SEATS), "debate": {"rounds": rounds}}
    client.result(client.ask("moa_init", task_id=id, preset_config=config))
    client.result(client.ask("moa_start_debate", task_id=id, reference_results="Is the cache safe?"))
    waits = {seat: client.ask("moa_wait_turn", task_id=id, agent_id=seat) for seat in SEATS}
    assert client.result(waits["a"])["status"] == "your_turn"
    seconds = []
    for number, seat in enumerate(SEATS * rounds, 1):
        began = time.perf_counter()
        said = client.ask("moa_submit_turn", task_id=id, agent_id=seat, content=TURN)
        if client.result(waits.pop(SEATS[number % len(SEATS)]))["status"] == "your_turn":
            seconds.append(time.perf_counter() - began)
        assert client.result(said)["accepted"]
        waits[seat] = client.ask("moa_wait_turn", task_id=id, agent_id=seat, since=number)
    assert {client.result(wait)["status"] for wait in waits.values()} == {"debate_complete"}
    client.result(client.ask("moa_complete", task_id=id))
    return seconds


def main():
    with tempfile.TemporaryDirectory() as home:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        command = [sys.executable, "-m", "rebut", "mcp"]
        began = time.perf_counter()
        with subprocess.Popen(command, cwd=home, env={"HOME": home}, **pipes) as server:
            client = Client(server)
            hello = {"capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}
            client.answer(client.send("initialize", protocolVersion="2025-06-18", **hello))
            print(f"tool list: {len(json.dumps(client.answer(client.send('tools/list')))):,} bytes")
            print(f"start: {time.perf_counter() - began:.2f} s")
            for rounds in (2, 10):
                client.text_bytes = 0
                debate(client, f"rounds-{rounds}", rounds)
                print(f"to the debaters, {rounds} rounds: {client.text_bytes:,} bytes")
            seconds = [one for n in range(200) for one in debate(client, f"timed-{n}", 2)]
            percentiles = statistics.quantiles(seconds, n=100)
            print(f"hand-off: median {percentiles[49] * 1e3:.1f} ms, p99 {percentiles[98] * 1e3:.1f} ms")
            peak = Path(f"/proc/{server.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
            print(f"peak memory: {int(peak) / 1024:.0f} MB")


if __name__ == "__main__":
    main()
