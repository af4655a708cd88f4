"""A real Gitea on loopback, with SQLite and nothing that calls out."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import time
from pathlib import Path

import httpx2

START_SECONDS = 120
PASSWORD = secrets.token_hex(12)
SETTINGS = """\
RUN_USER = {user}
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
; so that short lists have several pages
MAX_RESPONSE_ITEMS = 5
[picture]
DISABLE_GRAVATAR = true
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[queue]
TYPE = channel
[log]
LEVEL = Warn
"""


class Person:
    """An account with a personal token. A path is from the API's root."""

    def __init__(self, url, login):
        self.login = login
        self._http = httpx2.Client(base_url=f"{url}/api/v1/", trust_env=False, timeout=60)
        wanted = {"name": "tests", "scopes": ["all"]}
        self.token = self("POST", f"users/{login}/tokens", wanted, auth=(login, PASSWORD))["sha1"]
        self._http.headers["Authorization"] = f"token {self.token}"

    def __call__(self, method, path, body=None, **options):
        response = self._http.request(method, path, json=body, **options)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None


class Gitea:
    def __init__(self, folder: Path):
        """`folder` must be one that any user can reach."""
        # Gitea will not run as root, and whoever stands in may be unable to reach the place where it is installed.
        user = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        become = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        settings = folder / "app.ini"
        settings.write_text(SETTINGS.format(user=user.pw_name, folder=folder, port=port))
        for path in (folder, settings):
            os.chown(path, user.pw_uid, user.pw_gid)
        self._program = [shutil.copy(shutil.which("gitea"), folder), "--config", settings]
        variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "USER": user.pw_name}
        self._how = {"cwd": folder, "env": variables, "stdin": subprocess.DEVNULL, **become}
        self._log = folder / "output.log"

    def __enter__(self):
        self._command("migrate")
        self._command("admin", "user", "create", "--admin", "--username=admin", "--email=admin@example.com",
                      f"--password={PASSWORD}", "--must-change-password=false")  # fmt: skip
        with self._log.open("w") as log:
            self._process = subprocess.Popen([*self._program, "web"], stdout=log, stderr=log, **self._how)
        try:
            self.admin = self._first_answer()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def add_person(self, login):
        account = {"username": login, "email": f"{login}@example.com", "password": PASSWORD}
        self.admin("POST", "admin/users", account | {"must_change_password": False})
        return Person(self.url, login)

    def _command(self, *arguments):
        done = subprocess.run([*self._program, *arguments], capture_output=True, text=True, **self._how)
        assert done.returncode == 0, done.stdout + done.stderr

    def _first_answer(self):
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                return Person(self.url, "admin")
            except httpx2.ConnectError:
                time.sleep(0.2)
        raise AssertionError(f"Gitea did not start.\n{self._log.read_text()}")
