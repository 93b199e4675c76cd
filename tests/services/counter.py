"""A service that counts, and that a client can crash or silence. It needs only Python's standard library."""

import http.server
import os
import sys
import time
import urllib.request
from pathlib import Path


class Handler(http.server.BaseHTTPRequestHandler):
    count = 0

    def do_GET(self):
        _, action, *rest = self.path.split("/")
        answer = ""
        if action == "add":
            Handler.count += 1
        if action in ("add", "count"):
            answer = str(Handler.count)
        elif action == "crash":
            print("crashing as asked", flush=True)
            os._exit(7)
        elif action == "close":
            self.server.socket.close()
        elif action == "who":
            answer = f"{os.getuid()} {self.client_address[0]} {os.environ.get('WORD')} {Path('secret').read_text()}"
        elif action == "ask":
            answer = urllib.request.urlopen(f"http://{rest[0]}/add").read().decode()
        elif action == "large":
            answer = "x" * 5_000_000
        self.send_response(200)
        self.end_headers()
        self.wfile.write(answer.encode())
        if action == "close":
            self.connection.shutdown(1)
            time.sleep(3600)


http.server.HTTPServer(("0.0.0.0", int(sys.argv[1])), Handler).serve_forever()
