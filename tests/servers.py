"""Real servers on loopback, and a proxy that misbehaves on request."""

import http.client
import os
import shutil
import subprocess
import tempfile
import threading
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support import BIN, free_port, kill_tree, need, wait_for


@contextmanager
def mlflow_server(command, port, folder, env=None):
    env = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"} | (env or {})
    env["PATH"] = f"{BIN}{os.pathsep}{env['PATH']}"  # `models serve` starts uvicorn by name
    log = folder / "server.log"
    with log.open("w") as file:
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=file, stderr=file)

    def is_up():
        assert process.poll() is None, log.read_text()
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
            return True

    try:
        wait_for(is_up)
        yield f"http://127.0.0.1:{port}"
    finally:
        kill_tree(process)


@contextmanager
def postgres(user, password, database):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = Path(need(debian[-1] if debian else shutil.which("initdb"), "PostgreSQL"))
    owner = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
    port = free_port()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "password").write_text(password)
        if owner:
            shutil.chown(folder, "postgres")

        def run(tool, *args):
            command = [initdb.with_name(tool), *map(str, args)]
            env = os.environ | {"PGPASSWORD": password}
            subprocess.run(
                command, cwd=folder, env=env, check=True, stdout=subprocess.DEVNULL, **owner
            )

        run("initdb", "-D", "data", "-U", user, "--pwfile", "password", "-A", "scram-sha-256", "-N")
        options = f"-p {port} -h 127.0.0.1 -k {folder} -F"
        run("pg_ctl", "-D", "data", "-o", options, "-l", "log", "-w", "start")
        try:
            run("createdb", "-h", "127.0.0.1", "-p", port, "-U", user, database)
            yield port
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")


@contextmanager
def http_server(respond):
    """`respond(request)` gives (status, headers, body), or None to drop the connection."""

    class Handler(BaseHTTPRequestHandler):
        def serve(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if reply := respond(self):
                status, headers, body = reply
                with suppress(OSError):
                    self.send_response(status)
                    for header in ({"Content-Length": len(body)} | headers).items():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_PATCH = serve

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def forward(request, server, **headers):
    connection = http.client.HTTPConnection(server.removeprefix("http://"))
    try:
        connection.request(
            request.command, request.path, request.body, dict(request.headers) | headers
        )
        reply = connection.getresponse()
        return reply.status, {"Content-Type": reply.getheader("Content-Type", "")}, reply.read()
    finally:
        connection.close()
