"""The `snowmelt` command at a terminal."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios

import pytest
import snowmelt

WIDTH = 80


class Shell:
    def __init__(self, *arguments, **environment):
        self.terminal, other_end = pty.openpty()
        fcntl.ioctl(other_end, termios.TIOCSWINSZ, struct.pack("HHHH", 50, WIDTH, 0, 0))
        environment = {**os.environ, "TERM": "xterm", "SNOWMELT_HISTORY": "", **environment}
        ends = dict.fromkeys(["stdin", "stdout", "stderr"], other_end)
        self.process = subprocess.Popen(["snowmelt", "shell", *arguments], env=environment, **ends)
        os.close(other_end)
        self.read_until(rb"snowmelt> ")

    def read_until(self, pattern):
        printed = b""
        while not (found := re.search(pattern, printed, re.DOTALL)):
            assert select.select([self.terminal], [], [], 60)[0], printed
            printed += os.read(self.terminal, 65536)
        return found

    def type(self, keys):
        """Gives what is printed between the typed line and the next prompt, for which bracketed paste is off."""
        os.write(self.terminal, keys.encode())
        return plain(self.read_until(rb"\x1b\[\?2004l(.*)\x1b\[\?2004h.*snowmelt> ")[1])

    def leave(self):
        os.write(self.terminal, b"exit\r")
        assert self.process.wait(60) == 0


def plain(printed):
    return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]|\r", "", printed.decode(errors="replace"))


@pytest.fixture(params=["here", "on a server"])
def shell(request):
    with snowmelt.serve() as server:
        url = f"http://{server['host']}:{server['port']}"
        shell = Shell() if request.param == "here" else Shell("--url", url, SNOWMELT_PASSWORD=server["password"])
        yield shell
        shell.leave()


def test_tab_completes_keywords_functions_and_names(shell):
    shell.type("""CREATE TABLE flights AS SELECT 7 AS delay_minutes, 8 AS "Odd one";\r""")
    assert "│ 16 │" in shell.type('sele\t coale\t(f.del\t, 0) + "od\t + 1 as nn fro\t publ\t.fli\t f;\r')


def test_answers_fit_the_terminal(shell):
    tables = "".join(f"CREATE DYNAMIC TABLE {name} TARGET_LAG = '1 hour' AS SELECT * FROM t; " for name in "ab")
    shell.type(f"CREATE TABLE t AS SELECT 1 AS n; {tables}\r")
    for query, wanted in [
        ("SHOW DYNAMIC TABLES", r"(?s)│ name +│ A .*│ name +│ B "),
        (
            "SELECT 12345678901234567890123456789012345, REPEAT('a word ', 40) FROM VALUES (1), (2)",
            r" 1234\d{31} │ a word",
        ),
        ("SELECT REPEAT('x', 200)", "x{70}"),
    ]:
        printed = shell.type(f"{query};\r")
        assert re.search(wanted, printed), printed
        assert max(len(line) for line in printed.splitlines() if line[:1] in "┌│") <= WIDTH, printed


def test_the_shell_logs_in_again_after_its_session_has_ended(tmp_path):
    def start(address):
        command = ["snowmelt", "serve", "--db", tmp_path, "--listen", address, "--log-level", "off"]
        server = subprocess.Popen(command, env={**os.environ, "SNOWMELT_PASSWORD": "p"}, stderr=subprocess.PIPE)
        return server, server.stderr.readline().decode().removeprefix("Listening on ").strip()

    server, url = start("127.0.0.1:0")
    shell = Shell("--url", url, SNOWMELT_PASSWORD="p")
    server.terminate()
    server.wait()
    assert "may have run" not in shell.type("SELECT 1;\r")
    server, _ = start(url.removeprefix("http://"))
    try:
        assert "Logged in again" in shell.type("SELECT 1;\r")
        assert "│ 42 │" in shell.type("SELECT 42;\r")
        shell.leave()
    finally:
        server.terminate()
