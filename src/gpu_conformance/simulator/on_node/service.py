"""The answers to the kubelet's calls: which GPUs there are, and what a container gets for one."""

import logging
import threading
from collections.abc import Iterator, Sequence

import grpc

from .messages import VERSION, decode, encode

_log = logging.getLogger(__name__)

_CONTROL_DEVICES = ("nvidiactl", "nvidia-uvm")


class DevicePlugin:
    """The DevicePlugin service for `count` GPUs whose driver is in the node's `host_driver`."""

    def __init__(self, count: int, host_driver: str) -> None:
        self._ids = [f"nvidia{minor}" for minor in range(count)]
        self._host_driver = host_driver

    def handler(self) -> grpc.GenericRpcHandler:
        return grpc.method_handlers_generic_handler(
            f"{VERSION}.DevicePlugin",
            {
                "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(self._options),
                "ListAndWatch": grpc.unary_stream_rpc_method_handler(self._list_and_watch),
                "Allocate": grpc.unary_unary_rpc_method_handler(self._allocate),
            },
        )

    def _options(self, request: bytes, context: grpc.ServicerContext) -> bytes:
        return encode("DevicePluginOptions")

    def _list_and_watch(self, request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        ended = threading.Event()
        if not context.add_callback(ended.set):
            return
        devices = [{"ID": name, "health": "Healthy"} for name in self._ids]
        yield encode("ListAndWatchResponse", devices=devices)
        # The kubelet takes the end of this stream for the loss of every device.
        ended.wait()

    def _allocate(self, request: bytes, context: grpc.ServicerContext) -> bytes:
        responses = []
        for container in decode("AllocateRequest", request).container_requests:
            ids = list(container.devices_ids)
            if unknown := [name for name in ids if name not in self._ids]:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"no GPU {', '.join(unknown)}")
            _log.info("allocating %s", ", ".join(ids))
            responses.append(self._grant(ids))
        return encode("AllocateResponse", container_responses=responses)

    def _grant(self, ids: Sequence[str]) -> dict[str, object]:
        # No variables, as on GKE: the image or the profile has to set the search paths.
        mount = {
            "container_path": "/usr/local/nvidia",
            "host_path": self._host_driver,
            "read_only": True,
        }
        devices = [
            {"container_path": f"/dev/{name}", "host_path": "/dev/null", "permissions": "rw"}
            for name in (*ids, *_CONTROL_DEVICES)
        ]
        return {"mounts": [mount], "devices": devices}
