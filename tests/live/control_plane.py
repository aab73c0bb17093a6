"""etcd, the API server, the controllers and the scheduler, on loopback in a temporary folder."""

import http.client
import json
import secrets
import socket
import ssl
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

LOOPBACK = "127.0.0.1"
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")

_CONTROLLERS = "replicaset,deployment,statefulset,daemonset,job,disruption,serviceaccount"
_PLURALS = {"PriorityClass": "priorityclasses"}


class ApiError(Exception):
    def __init__(self, status, message):
        super().__init__(f"HTTP {status}: {message}")
        self.status = status


def wait_for(what, test, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := test()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} seconds for {what}")
        time.sleep(0.25)
    return result


def path_of(thing, named=True):
    """Where an object lives in the API, or without its name, its collection."""
    version, kind, metadata = thing["apiVersion"], thing["kind"], thing["metadata"]
    parts = ["/api" if version == "v1" else "/apis", version]
    parts += ["namespaces", metadata["namespace"]] if "namespace" in metadata else []
    parts.append(_PLURALS.get(kind, f"{kind.lower()}s"))
    return "/".join([*parts, metadata["name"]] if named else parts)


class ControlPlane:
    def __init__(self, folder):
        self.folder = folder
        self.kubeconfig = folder / "kubeconfig"
        self.certificate = folder / "certs" / "apiserver.crt"
        self.token = secrets.token_hex(16)
        self.port, self.client_port, self.peer_port = _free_ports(3)

    def request(self, method, path, body=None):
        with self._response(method, path, body, timeout=60) as response:
            return json.load(response)

    def create(self, thing):
        return self.request("POST", path_of(thing, named=False), thing)

    def items(self, path):
        return self.request("GET", path)["items"]

    def watch(self, path):
        """Each change, in the order in which it happened, until the server stops."""
        # Asked for the newest version instead, an idle server's cache can wait in vain for it.
        query = "watch=1&resourceVersion=0&timeoutSeconds=864000"
        with self._response("GET", f"{path}?{query}") as response:
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event["type"], event["object"]

    def is_ready(self):
        with suppress(OSError, ApiError), self._response("GET", "/readyz", timeout=5):
            return True
        return False

    @contextmanager
    def _response(self, method, path, body=None, timeout=None):
        trust = ssl.create_default_context(cafile=self.certificate)
        connection = http.client.HTTPSConnection(
            LOOPBACK, self.port, timeout=timeout, context=trust
        )
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        try:
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            if response.status >= 300:
                raise ApiError(response.status, response.read().decode())
            yield response
        finally:
            connection.close()


def _free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


@contextmanager
def control_plane():
    """A control plane with no nodes. Every server is told to listen on loopback alone."""
    with ExitStack() as stack:
        plane = ControlPlane(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        _write_settings(plane)
        stack.enter_context(_server(plane.folder, _etcd(plane)))
        stack.enter_context(_server(plane.folder, _api_server(plane)))
        try:
            wait_for("the API server", plane.is_ready)
        except TimeoutError as error:
            error.add_note((plane.folder / "kube-apiserver.log").read_text()[-2000:])
            raise
        for command in _clients(plane):
            stack.enter_context(_server(plane.folder, command))
        yield plane


@contextmanager
def _server(folder, command):
    with (folder / f"{command[0]}.log").open("wb") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.kill()
        process.wait()


def _write_settings(plane):
    folder = plane.folder
    subprocess.run(
        ["openssl", "genrsa", "-out", folder / "sa.key", "2048"], check=True, capture_output=True
    )
    (folder / "tokens.csv").write_text(f"{plane.token},admin,admin,system:masters\n")
    server = {
        "server": f"https://{LOOPBACK}:{plane.port}",
        "certificate-authority": str(plane.certificate),
    }
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "live", "cluster": server}],
        "users": [{"name": "live", "user": {"token": plane.token}}],
        "contexts": [{"name": "live", "context": {"cluster": "live", "user": "live"}}],
        "current-context": "live",
    }
    scheduler = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "leaderElection": {"leaderElect": False},
        "clientConnection": {"kubeconfig": str(plane.kubeconfig)},
        "podMaxBackoffSeconds": 2,
    }
    plane.kubeconfig.write_text(json.dumps(kubeconfig))
    (folder / "scheduler.json").write_text(json.dumps(scheduler))


def _etcd(plane):
    client, peer = (f"http://{LOOPBACK}:{port}" for port in (plane.client_port, plane.peer_port))
    return [
        "etcd",
        f"--data-dir={plane.folder}/etcd",
        f"--listen-client-urls={client}",
        f"--advertise-client-urls={client}",
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]


def _api_server(plane):
    folder = plane.folder
    return [
        "kube-apiserver",
        f"--etcd-servers=http://{LOOPBACK}:{plane.client_port}",
        f"--bind-address={LOOPBACK}",
        f"--advertise-address={LOOPBACK}",
        f"--secure-port={plane.port}",
        "--endpoint-reconciler-type=none",
        f"--cert-dir={folder}/certs",
        f"--token-auth-file={folder}/tokens.csv",
        "--authorization-mode=RBAC",
        "--anonymous-auth=false",
        f"--service-account-issuer=https://{LOOPBACK}",
        f"--service-account-key-file={folder}/sa.key",
        f"--service-account-signing-key-file={folder}/sa.key",
        "--service-cluster-ip-range=10.0.0.0/24",
        # No controller here would take the finalizers off volumes again.
        "--disable-admission-plugins=StorageObjectInUseProtection",
    ]


def _clients(plane):
    silent = [f"--bind-address={LOOPBACK}", "--secure-port=0"]
    controllers = [
        "kube-controller-manager",
        f"--kubeconfig={plane.kubeconfig}",
        "--leader-elect=false",
        f"--controllers={_CONTROLLERS},garbagecollector",
        "--kube-api-qps=200",
    ]
    scheduler = ["kube-scheduler", f"--config={plane.folder}/scheduler.json"]
    return [*controllers, *silent], [*scheduler, *silent]
