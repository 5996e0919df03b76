"""Triton's Python clients, for the tests that use them."""

import grpc
import numpy as np
import tritonclient.grpc as triton
import tritonclient.http
from test_support import PATIENCE, ServerTest
from tritonclient.grpc import service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype


def tensors(**arrays):
    return [
        triton.InferInput(name, x.shape, np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
        for name, x in arrays.items()
    ]


def counting(steps, x=(0,)):
    return tensors(steps=np.array(steps), x=np.array(x))


def http_tensors(binary=True, **arrays):
    return [
        tritonclient.http.InferInput(
            name, x.shape, np_to_triton_dtype(x.dtype)
        ).set_data_from_numpy(x, binary)
        for name, x in arrays.items()
    ]


def code_of(error):
    return error.status().removeprefix("StatusCode.")


class TritonTest(ServerTest):
    def start(self, *arguments):
        super().start(*arguments)
        self.client = self.enterContext(self.connect())
        self.http = self.enterContext(
            tritonclient.http.InferenceServerClient(self.http_address, network_timeout=PATIENCE)
        )

    def connect(self):
        """With a connection of its own, which closing it breaks."""
        options = [("grpc.use_local_subchannel_pool", 1)]
        return triton.InferenceServerClient(self.address, channel_args=options)

    def stub(self):
        """For requests that the client's helpers do not make."""
        channel = self.enterContext(grpc.insecure_channel(self.address))
        return service_pb2_grpc.GRPCInferenceServiceStub(channel)
