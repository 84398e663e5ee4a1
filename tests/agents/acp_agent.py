"""A small ACP agent that does as the prompt's first line says: a JSON list of steps."""

import json
import os
import subprocess
import sys
from pathlib import Path

FLAGS = sys.argv[1:]
EFFORT = {
    "id": "thinking",
    "name": "Thinking",
    "category": "thought_level",
    "type": "select",
    "currentValue": "low",
    "options": [{"value": each, "name": each} for each in ("low", "high")],
}
heard = {}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def may(kind):
    update("tool_call", toolCallId="1", title="A tool", kind=kind)
    options = [
        {"optionId": each, "name": each, "kind": each}
        for each in ("allow_always", "allow_once", "reject_once")
    ]
    asked = {"sessionId": "s", "toolCall": {"toolCallId": "1"}, "options": options}
    send(id="asked", method="session/request_permission", params=asked)
    return json.loads(input())["result"]["outcome"]["optionId"]


def answer(text):
    heard["prompt"] = text
    first = text.partition("\n")[0]
    result = {"stopReason": "end_turn"}
    for step, value in json.loads(first) if first.startswith("[") else [["report", None]]:
        match step:
            case "say":
                say(value)
            case "update":
                update(value.pop("sessionUpdate"), **value)
            case "ask":
                heard[value] = may(value)
            case "shell":
                say(subprocess.run(value, shell=True, capture_output=True, text=True).stdout)
            case "report":
                say(json.dumps(heard))
            case "result":
                result |= value
            case "fail":
                return {"error": value}
            case "crash":
                sys.exit(value)
    return {"result": result}


def reply(method, params):
    heard[method] = params.get("value") or params.get("modeId") or True
    match method:
        case "initialize":
            can = {"loadSession": "--loads" in FLAGS or "--forgets" in FLAGS}
            return {"result": {"protocolVersion": 1, "agentCapabilities": can}}
        case "session/load" if "--forgets" in FLAGS:
            return {"error": {"code": -32002, "message": "No such session"}}
        case "session/new" | "session/load":
            if method == "session/load":
                say("An earlier answer.")
            assert Path(params["cwd"]).samefile(os.curdir)
            modes = [{"id": each, "name": each} for each in ("yolo", "default")]
            modes = {"currentModeId": "yolo", "availableModes": modes}
            return {"result": {"sessionId": "s", "modes": modes, "configOptions": [EFFORT]}}
        case "session/prompt":
            return answer(params["prompt"][0]["text"])
    return {"result": {"configOptions": []}}


if __name__ == "__main__":
    print("A banner that is no JSON.", flush=True)
    for line in sys.stdin:
        if "method" in (message := json.loads(line)):
            send(id=message["id"], **reply(message["method"], message["params"]))
