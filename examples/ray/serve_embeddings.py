"""Serves embeddings with Ray Serve: a JSON list of texts in, a list of vectors out.

serve run serve_embeddings:application model=FOLDER
curl http://127.0.0.1:8000 --json '["my wifi is broken"]'
"""

from pathlib import Path

from embedder import load_embedder
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

import troupe

MAX_TEXTS = 256  # In one request.
TIMEOUT = 10
STATUS_OF_CODE = {"DEADLINE_EXCEEDED": 504, "RESOURCE_EXHAUSTED": 503}


class Embeddings:
    def __init__(self, folder: Path) -> None:
        # Troupe joins concurrent requests whatever their lengths, so serve.batch is not needed.
        self._embedder = load_embedder(folder, batching={})

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            texts = await request.json()
        except ValueError:
            texts = None
        is_list = isinstance(texts, list) and all(isinstance(text, str) for text in texts)
        if not is_list or not 0 < len(texts) <= MAX_TEXTS:
            return JSONResponse({"error": f"send a JSON list of 1 to {MAX_TEXTS} texts"}, 400)
        try:
            # If the client leaves, Serve cancels this task, and that cancels the request.
            outputs = await self._embedder.submit([texts], timeout=TIMEOUT, when_full="refuse")
        except troupe.Error as error:
            is_input = isinstance(error.__cause__, ValueError)
            status = 400 if is_input else STATUS_OF_CODE.get(error.code, 500)
            return JSONResponse({"error": str(error)}, status)
        except UnicodeError as error:
            return JSONResponse({"error": str(error)}, 400)
        return JSONResponse(outputs["vector"].tolist())


def application(arguments: dict[str, str]) -> serve.Application:
    # Serve's default of 5 requests at once would leave little to join.
    deployment = serve.deployment(Embeddings, max_ongoing_requests=64)
    return deployment.bind(Path(arguments["model"]).resolve())
