"""KServe's unmodified Python clients.

They cannot share a process with Triton's, since both define the protocol's messages.
"""

import asyncio

import httpx
import kserve
import numpy as np
import onnxruntime
from kserve.protocol.infer_type import RequestedOutput
from test_support import ServerTest


class KServeTest(ServerTest):
    def setUp(self):
        super().setUp()
        path = self.model("math")
        self.start(path, self.identity("O"))
        self.feed = {"x": self.random.normal(size=(50, 4)).astype("f4"), "rows": np.array([7, 0])}
        self.expected = onnxruntime.InferenceSession(path).run(None, self.feed)

    def request(self, binary, **options):
        inputs = []
        for (name, array), datatype in zip(self.feed.items(), ["FP32", "INT64"], strict=True):
            inputs.append(kserve.InferInput(name, list(array.shape), datatype))
            inputs[-1].set_data_from_numpy(array, binary)
        return kserve.InferRequest("math", inputs, request_id="mine", **options)

    def check(self, response, wanted=(0, 1)):
        self.assertEqual((response.model_name, response.id), ("math", "mine"))
        for output, i in zip(response.outputs, wanted, strict=True):
            np.testing.assert_allclose(output.as_numpy(), self.expected[i], atol=1e-6, strict=True)

    def texts(self):
        return kserve.InferRequest("same_string", [kserve.InferInput("x", [2], "BYTES", ["é", ""])])

    def test_grpc(self):
        async def talk():
            async with kserve.InferenceGRPCClient(self.address) as client:
                self.assertTrue(await client.is_server_live())
                self.assertTrue(await client.is_server_ready())
                self.assertTrue(await client.is_model_ready("math"))
                for binary in [False, True]:
                    self.check(await client.infer(self.request(binary)))
                picked = [RequestedOutput("picked", {"binary_data": True})]
                self.check(await client.infer(self.request(True, request_outputs=picked)), [1])
                (echo,) = (await client.infer(self.texts())).outputs
                self.assertEqual(echo.as_numpy().tolist(), ["é".encode(), b""])

        asyncio.run(talk())

    def test_rest(self):
        async def talk():
            url = f"http://{self.http_address}"
            client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
            self.assertTrue(await client.is_server_live(url))
            self.assertTrue(await client.is_server_ready(url))
            self.assertTrue(await client.is_model_ready(url, "math"))
            self.assertFalse(await client.is_model_ready(url, "other"))
            for binary in [False, True]:
                for parameters in [None, {"binary_data_output": True}]:
                    self.check(
                        await client.infer(url, self.request(binary, parameters=parameters), "math")
                    )
            (echo,) = (await client.infer(url, self.texts(), "same_string")).outputs
            self.assertEqual(echo.data, ["é", ""])
            with self.assertRaisesRegex(httpx.HTTPStatusError, "there is no input 'rows'"):
                await client.infer(
                    url, kserve.InferRequest("math", self.request(False).inputs[1:]), "same_string"
                )
            await client.close()

        asyncio.run(talk())
