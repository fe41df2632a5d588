"""loopfuse and nginx as child processes, and what Linux knows about them."""

import re
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .report import BenchError

HOST = "127.0.0.1"
START_SECONDS = 20
STOP_SECONDS = 5
BUDGETS = {f"LOOPFUSE_{scope}__TOKENS": str(10**15) for scope in ("BUDGET", "SESSION_BUDGET", "OWNER_BUDGET")}

NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 8192; }
http {
    access_log off;
    client_max_body_size 0;
    client_body_buffer_size 32m;
    client_body_temp_path .;
    proxy_temp_path .;
    fastcgi_temp_path .;
    uwsgi_temp_path .;
    scgi_temp_path .;
    %(upstream)s
    server {
        %(server)s
    }
}
"""
NGINX_PLAIN = "listen %(address)s; keepalive_requests 100000000;"
NGINX_UPSTREAM = "upstream model { server %s:%d; keepalive 8; keepalive_requests 100000000; }"
NGINX_RELAY = """
location / {
    proxy_pass %s://model;
    proxy_buffering off;
    proxy_http_version 1.1;
    proxy_set_header Connection "";
}
"""
# TLS and HTTP/2 are on, as at a provider's edge, and every limit on requests and streams is nginx's own.
NGINX_EDGE = """
listen %(address)s ssl http2;
ssl_certificate %(certificate)s;
ssl_certificate_key %(key)s;
location / { proxy_pass http://%(model)s; proxy_buffering off; proxy_http_version 1.1; }
"""
NGINX_REPLY = "location = %s { default_type application/json; return 200 '%s'; }"


@dataclass(frozen=True)
class Certificate:
    """One that its own key has signed, for the loopback address."""

    file: Path
    key: Path


@dataclass(frozen=True)
class Server:
    pid: int
    port: int

    def cpu_seconds(self) -> float:
        """Time on a core, in user and kernel mode, of the threads now alive."""
        threads = Path(f"/proc/{self.pid}/task").iterdir()
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9

    def resident(self) -> int:
        return self._status_bytes("VmRSS")

    def peak_resident(self) -> int:
        return self._status_bytes("VmHWM")

    def _status_bytes(self, field: str) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) * 1024


@dataclass(frozen=True)
class Loopfuse(Server):
    admin_port: int

    def count(self, metric: str, label: str = "") -> float:
        """The sum of the metric's series whose labels contain `label`."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{HOST}:{self.admin_port}/metrics", timeout=30) as response:
            text = response.read().decode()
        series = re.findall(rf"^loopfuse_{metric}(\{{.*\}})? (\S+)$", text, re.MULTILINE)
        return sum(float(value) for labels, value in series if label in labels)

    def check_healthy(self, *, may_loop: bool) -> None:
        """Figures count only if all traffic was inspected and none of it looked like a loop."""
        counts = {
            "detections": 0 if may_loop else self.count("detections_total"),
            "uninspected requests or replies": self.count("uninspected_total"),
            "re-asks": self.count("reasks_total"),
            "failed requests": self.count("requests_total", "_error"),
        }
        if faults := [f"{count:.0f} {name}" for name, count in counts.items() if count]:
            raise BenchError(f"the figures are void: loopfuse counted {', '.join(faults)}")


@contextmanager
def loopfuse(
    binary: Path, upstream_port: int, workers: int = 0, ca_file: Path | None = None, *, fills_tables: bool = False
) -> Iterator[Loopfuse]:
    """`loopfuse serve` with default settings. Its metrics are checked when the block ends.

    For traffic that `fills_tables`, it has budgets too, and loops are expected.
    """
    port, admin_port = _free_ports(2)
    command = [str(binary), "serve", "--upstream", f"{'https' if ca_file else 'http'}://{HOST}:{upstream_port}"]
    command += ["--listen", f"{HOST}:{port}", "--admin-listen", f"{HOST}:{admin_port}"]
    with tempfile.TemporaryDirectory() as home:
        env = {
            "HOME": home,
            "LOOPFUSE_SERVER__WORKERS": str(workers),
            "LOOPFUSE_LOG__LEVEL": "error",
            "LOOPFUSE_SERVER__DRAIN": "1s",
            "LOOPFUSE_EGRESS__CA_FILE": str(ca_file or ""),
        }
        with child(command, home, env | (BUDGETS if fills_tables else {})) as process:
            _await_port(process, port)
            _await_port(process, admin_port)
            server = Loopfuse(process.pid, port, admin_port)
            yield server
            server.check_healthy(may_loop=fills_tables)
        if process.returncode:
            raise BenchError(f"loopfuse did not end cleanly: status {process.returncode}")


@contextmanager
def nginx_relay(upstream_port: int, scheme: str = "http") -> Iterator[Server]:
    """The yardstick: one process that keeps bodies in memory, logs nothing and reads nothing."""
    (port,) = _free_ports(1)
    server_block = NGINX_PLAIN % {"address": f"{HOST}:{port}"} + NGINX_RELAY % scheme
    with _nginx(port, server_block, NGINX_UPSTREAM % (HOST, upstream_port)) as server:
        yield server


@contextmanager
def certificate() -> Iterator[Certificate]:
    with tempfile.TemporaryDirectory() as folder:
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        command += ["-keyout", "key.pem", "-out", "cert.pem", "-subj", "/CN=bench"]
        command += ["-addext", f"subjectAltName=IP:{HOST}", "-addext", "basicConstraints=CA:FALSE"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        yield Certificate(Path(folder, "cert.pem"), Path(folder, "key.pem"))


@contextmanager
def nginx_edge(upstream_port: int) -> Iterator[tuple[Server, Path]]:
    """A TLS front for the upstream, and the certificate to trust."""
    (port,) = _free_ports(1)
    with certificate() as own:
        addresses = {"address": f"{HOST}:{port}", "model": f"{HOST}:{upstream_port}"}
        with _nginx(port, NGINX_EDGE % {**addresses, "certificate": own.file, "key": own.key}) as server:
            yield server, own.file


@contextmanager
def nginx_model(replies: Mapping[str, bytes]) -> Iterator[Server]:
    """An upstream with one reply per path, in which `$request_id` stands for a fresh id."""
    locations = (NGINX_REPLY % (path, reply.decode()) for path, reply in replies.items())
    (port,) = _free_ports(1)
    with _nginx(port, NGINX_PLAIN % {"address": f"{HOST}:{port}"} + "\n".join(locations)) as server:
        yield server


@contextmanager
def child(command: list[str], folder: str, env: Mapping[str, str] | None = None) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            # A binary that gathers a profile writes it only when it exits by itself.
            process.terminate()
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()


@contextmanager
def _nginx(port: int, server_block: str, upstream: str = "") -> Iterator[Server]:
    fields = {"upstream": upstream, "server": server_block}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nginx.conf").write_text(NGINX_CONFIG % fields)
        with child(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder) as process:
            _await_port(process, port)
            yield Server(process.pid, port)


def _free_ports(count: int) -> list[int]:
    # All are held at once, so that they differ.
    holders = [socket.create_server((HOST, 0)) for _ in range(count)]
    ports = [holder.getsockname()[1] for holder in holders]
    for holder in holders:
        holder.close()
    return ports


def _await_port(process: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                return
        time.sleep(0.02)
    raise BenchError(f"this command did not start to listen: {process.args!r}")
