"""Child processes, and the ports that they listen on."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

# Generous, because it is reached only by a failing test, and sanitizers on a busy machine are slow.
PATIENCE = 20.0

_BLOCK = 50
_claims = []
_ports = []


def free_port():
    """A port that no other run of this harness is given, and that the kernel does not hand to clients."""
    while True:
        while not _ports:
            _claim_block()
        port = _ports.pop()
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
                return port
            except OSError:
                continue


def free_ports(count):
    """That many in a row, in rising order."""
    ports = []
    while len(ports) < count:
        port = free_port()
        ports = [port, *ports] if ports and ports[0] == port + 1 else [port]
    return ports


def _claim_block():
    first = random.SystemRandom().randrange(11000, 32000, _BLOCK)
    # An abstract socket's name is a lock that ends with its process and leaves no file behind.
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(f"\0penstock-test-ports-{first}")
    except OSError:
        claim.close()
        return
    _claims.append(claim)
    _ports.extend(range(first, first + _BLOCK))


def wait_until(condition, timeout=PATIENCE, what=None, interval=0.02):
    """Returns the first true value of `condition()`, or fails after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s in vain for {what or condition}")
        time.sleep(interval)
    return value


def accepts(port, host="127.0.0.1"):
    try:
        socket.create_connection((host, port), timeout=1).close()
        return True
    except OSError:
        return False


def program_path(name):
    """Servers live in sbin, which is on root's PATH only."""
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or name


class Process:
    """A child with a directory of its own, whose output goes to a file. Use it in a `with` block."""

    def __init__(self):
        self.directory = Path(tempfile.mkdtemp(prefix="penstock-"))
        self.directory.chmod(0o755)  # Under root, nginx's workers run as another user.
        self.child = None
        self._log = self.directory / "output.log"

    def spawn(self, command, port=None, host="127.0.0.1", env=None):
        """Starts `command`, and waits until `port` accepts connections."""
        with self._log.open("ab") as log:
            self.child = subprocess.Popen(
                [str(word) for word in command], stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                cwd=self.directory, env={**os.environ, **{k: str(v) for k, v in (env or {}).items()}})
        try:
            if port:
                wait_until(lambda: not self.running or accepts(port, host), what=f"{command[0]} to listen")
                assert self.running, f"{command[0]} exited with {self.child.returncode}:\n{self.log}"
        except BaseException:
            self.kill()
            shutil.rmtree(self.directory)
            raise

    @property
    def pid(self):
        return self.child.pid

    @property
    def running(self):
        return self.child is not None and self.child.poll() is None

    @property
    def log(self):
        """Standard output and error so far."""
        return self._log.read_text(errors="replace")

    def wait_for_log(self, text, count=1, timeout=PATIENCE):
        """Waits until the log holds `text`, in any letter case, `count` times."""
        wait_until(lambda: self.log.lower().count(text.lower()) >= count, timeout, f"{text!r} in the log")

    def signal(self, number):
        self.child.send_signal(number)

    def freeze(self):
        self.signal(signal.SIGSTOP)

    def thaw(self):
        self.signal(signal.SIGCONT)

    def kill(self):
        self.child.kill()
        self.child.wait()

    def stop(self, timeout=PATIENCE):
        """Sends SIGTERM and returns the exit status. A child that outlasts `timeout` is killed."""
        if self.running:
            self.child.terminate()
            self.thaw()
            try:
                self.child.wait(timeout)
            except subprocess.TimeoutExpired:
                self.kill()
        return self.child.returncode

    def resident_bytes(self):
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    def cpu_seconds(self):
        """Of all its threads, in the kernel too."""
        clock = ~self.pid << 3 | 2  # What clock_getcpuclockid(3) returns, which Python lacks.
        return time.clock_gettime(clock)

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def close(self):
        self.stop()
        shutil.rmtree(self.directory)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
