"""A user of a hub, with only a login. It shares no code with the suite's own hub client."""

import json
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass

import httpx
from websockets.sync.client import connect

from tests.agreement.form import SpawnForm, Variant, error_on, read_form

_POLL_SECONDS = 0.4
_REQUEST_SECONDS = 60
# Longer than the chart's default start timeout and the hub's HTTP timeout together.
_SPAWN_SECONDS = 360
_LIST_GPUS = """
import json, subprocess
smi = subprocess.run(
    "nvidia-smi --query-gpu=name --format=csv,noheader", shell=True, capture_output=True, text=True
)
print(json.dumps({"status": smi.returncode, "out": smi.stdout, "err": smi.stderr}))
"""


class UserFailure(Exception):
    """The user did not get what they asked for."""

    def __init__(self, message: str, may_be_load: bool = False) -> None:
        super().__init__(message)
        self.may_be_load = may_be_load
        """Whether other users who start at the same time could have caused it."""


@dataclass(frozen=True)
class GpuListing:
    names: list[str]
    error: str
    """What nvidia-smi or the shell said, if it failed."""


class Browser:
    def __init__(self, url: str, user: str) -> None:
        """`url` is the hub's public address, and ends with a slash."""
        self._url = url
        self._user = user
        self._authorization: dict[str, str] = {}
        # The proxy closes a connection that has been idle for 5 s.
        limits = httpx.Limits(keepalive_expiry=2)
        self._http = httpx.Client(
            base_url=url, timeout=_REQUEST_SECONDS, limits=limits, trust_env=False
        )

    def close(self) -> None:
        self._http.close()

    def log_in(self) -> None:
        """Log in, and get a token as the hub's token page does."""
        _expect(self._http.get("hub/login"), 200, "The login page")
        fields = {"username": self._user, "password": "any", "_xsrf": self._xsrf()}
        _expect(self._http.post("hub/login", data=fields), 302, "The login")
        _expect(self._http.get("hub/home"), 200, "The home page")
        headers = {"X-XSRFToken": self._xsrf()}
        answer = self._http.post(f"hub/api/users/{self._user}/tokens", json={}, headers=headers)
        token = _expect(answer, 201, "The request for a token").json()["token"]
        self._authorization = {"Authorization": f"token {token}"}

    def load_form(self) -> SpawnForm:
        answer = self._http.get("hub/spawn")
        if answer.is_redirect:
            raise UserFailure("The hub shows no spawn form, so no GPU can be picked.")
        form = read_form(_expect(answer, 200, "The spawn page").text)
        if form is None:
            raise UserFailure(f"The spawn page has no form: {error_on(answer.text)}")
        return form

    def start_server(self, variant: Variant, check_pod: Callable[[], None]) -> None:
        """Submit the form, and wait for the server. `check_pod` raises if its pod is stuck."""
        action = httpx.URL(self._url).join(self.load_form().action)
        parts = [(name, (None, value)) for name, value in variant.fields.items()]
        _expect(self._http.post(action, files=parts), 302, "The submitted form")
        deadline = time.monotonic() + _SPAWN_SECONDS
        while not (server := self._server()).get("ready"):
            if not server.get("pending"):
                reason = self._spawn_error()
                is_timeout = "timeout" in reason.lower() or " seconds" in reason
                raise UserFailure(reason, may_be_load=is_timeout)
            if time.monotonic() > deadline:
                raise UserFailure(f"The spawn took over {_SPAWN_SECONDS} s.", may_be_load=True)
            check_pod()
            time.sleep(_POLL_SECONDS)

    def list_gpus(self) -> GpuListing:
        """Run nvidia-smi in a new kernel."""
        kernels = f"user/{self._user}/api/kernels"
        answer = self._http.post(kernels, json={}, headers=self._authorization)
        kernel = _expect(answer, 201, "The request for a kernel").json()["id"]
        address = f"ws{self._url.removeprefix('http')}{kernels}/{kernel}/channels"
        smi = json.loads(self._execute(address, _LIST_GPUS))
        if smi["status"]:
            return GpuListing([], " ".join((smi["out"] + smi["err"]).split()))
        return GpuListing(smi["out"].splitlines(), "")

    def stop_server(self) -> None:
        """Stop the server or cancel its spawn. It is no error if there is none."""
        self._http.delete(f"hub/api/users/{self._user}/server", headers=self._authorization)

    def _execute(self, address: str, code: str) -> str:
        """Return what the code prints."""
        id = uuid.uuid4().hex
        header = {"msg_id": id, "msg_type": "execute_request", "session": id, "version": "5.3"}
        request = {
            "channel": "shell",
            "header": {**header, "username": self._user},
            "parent_header": {},
            "metadata": {},
            "content": {"code": code, "silent": False},
        }
        printed = ""
        with connect(
            address,
            additional_headers=self._authorization,
            proxy=None,
            open_timeout=_REQUEST_SECONDS,
        ) as channel:
            channel.send(json.dumps(request))
            while not printed.endswith("\n"):
                message = json.loads(channel.recv(_REQUEST_SECONDS))
                content = message["content"]
                if content.get("execution_state") in ("restarting", "dead"):
                    raise UserFailure("The kernel died.")
                if message["parent_header"].get("msg_id") != id:
                    continue
                if message["msg_type"] == "error":
                    raise UserFailure(f"The cell raised {content['ename']}: {content['evalue']}")
                if message["msg_type"] == "stream" and content["name"] == "stdout":
                    printed += content["text"]
        return printed

    def _server(self) -> dict[str, object]:
        answer = self._http.get(f"hub/api/users/{self._user}", headers=self._authorization)
        return _expect(answer, 200, "The user's status").json()["servers"].get("", {})

    def _spawn_error(self) -> str:
        """Return the last message of the progress bar."""
        path = f"hub/api/users/{self._user}/server/progress"
        text = self._http.get(path, headers=self._authorization).text
        events = [line[5:] for line in text.splitlines() if line.startswith("data:")]
        if not events:
            return f"The server stopped: {text}"
        return " ".join(json.loads(events[-1])["message"].split())[:1000]

    def _xsrf(self) -> str:
        return self._http.cookies.get("_xsrf") or ""


def _expect(answer: httpx.Response, status: int, what: str) -> httpx.Response:
    if answer.status_code != status:
        message = f"{what} answered {answer.status_code}: {error_on(answer.text)}"
        raise UserFailure(message, may_be_load=answer.status_code in (424, 429, 503))
    return answer
