"""Serves a model over HTTP with Ray Serve. Each replica loads it once, and runs many requests at a time.

    pip install '.[ray]'
    python samples/ray_serve.py samples/digits/digits.onnx --replicas 2

POST a JSON object with a nested list for each input to http://127.0.0.1:8000. The answer has the outputs.
"""

import argparse
from http import HTTPStatus

from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

import plait

MOST_REQUESTS = 32  # For each replica.
STATUSES = {
    plait.ErrorCode.INVALID_ARGUMENT: HTTPStatus.BAD_REQUEST,
    plait.ErrorCode.NEVER_FITS: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    plait.ErrorCode.BUDGET_BUSY: HTTPStatus.SERVICE_UNAVAILABLE,
    plait.ErrorCode.DEADLINE: HTTPStatus.GATEWAY_TIMEOUT,
}


class Replica:
    def __init__(self, model: plait.Model, budget: int, timeout: float) -> None:
        self._network = plait.Runtime(budgets={"cpu": budget}).load(model)
        self._timeout = timeout

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            inputs = await request.json()
        except ValueError as error:
            return JSONResponse({"error": f"the body is not JSON: {error}"}, HTTPStatus.BAD_REQUEST)
        try:
            # When the caller hangs up, Serve cancels this task, and that cancels the run.
            outputs = await self._network.run_async(inputs, timeout=self._timeout)
        except plait.Error as error:
            status = STATUSES.get(error.code, HTTPStatus.INTERNAL_SERVER_ERROR)
            return JSONResponse({"error": str(error)}, status)
        return JSONResponse({name: array.tolist() for name, array in outputs.items()})


def application(
    path: str, replicas: int = 1, budget: int = 1 << 30, timeout: float = 10
) -> serve.Application:
    """The model is read here and travels to the replicas, so their nodes need not have the file."""
    deployment = serve.deployment(Replica, num_replicas=replicas, max_ongoing_requests=MOST_REQUESTS)
    return deployment.bind(plait.Model(path), budget, timeout)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Serves a model on the cluster in RAY_ADDRESS, or on a new one."
    )
    parser.add_argument("model")
    parser.add_argument("--replicas", type=int, default=1)
    arguments = parser.parse_args()
    serve.run(application(arguments.model, arguments.replicas), blocking=True)


if __name__ == "__main__":
    main()
