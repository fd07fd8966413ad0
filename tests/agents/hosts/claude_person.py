"""Run Claude Code, print each permission prompt, and answer it: `claude_person.py allow|deny`."""

import json
import subprocess
import sys

FLAGS = "-p --verbose --input-format stream-json --output-format stream-json"
argv = ["claude", *FLAGS.split(), "--permission-prompt-tool", "stdio"]

with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as claude:

    def send(**message):
        print(json.dumps(message), file=claude.stdin, flush=True)

    send(type="user", message={"role": "user", "content": "Work."})
    for message in map(json.loads, claude.stdout):
        if message["type"] == "control_request":
            print(json.dumps(message["request"]))
            reply = {"behavior": "deny", "message": "No."}
            if sys.argv[1] == "allow":
                reply = {"behavior": "allow", "updatedInput": message["request"]["input"]}
            id = message["request_id"]
            send(
                type="control_response",
                response={"subtype": "success", "request_id": id, "response": reply},
            )
        elif message["type"] == "result":
            claude.stdin.close()
