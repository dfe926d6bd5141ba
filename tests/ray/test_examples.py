"""The code in docs/remote.md, and the Ray Serve sample."""

import json
import re
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import ray_serve
from nodes import DIGITS, ROOT
from ray import serve

import plait

IMAGES = np.load(DIGITS.with_name("held_out.npy"))


def expected(images):
    return plait.load(DIGITS).run({"image": images})["probabilities"]


def test_the_code_in_the_manual_runs(cluster, monkeypatch):
    monkeypatch.chdir(ROOT)
    blocks, names = re.findall(r"```python\n(.*?)```", (ROOT / "docs/remote.md").read_text(), re.DOTALL), {}
    exec("\n".join(blocks), names)
    digits = expected(IMAGES).argmax(1).tolist()
    assert names["outputs"]["probabilities"].tobytes() == expected(IMAGES).tobytes()
    assert names["digits"].ravel().tolist() == digits
    assert sorted(row["scores"].argmax() for row in names["rows"]) == sorted(digits)


def post(body):
    try:
        with urllib.request.urlopen("http://127.0.0.1:8000", body.encode(), timeout=60) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def test_the_serve_sample_answers_concurrent_requests_and_names_bad_ones(cluster):
    serve.run(ray_serve.application(str(DIGITS)))
    try:
        with ThreadPoolExecutor(8) as threads:
            answers = list(
                threads.map(post, [json.dumps({"image": [each.tolist()]}) for each in IMAGES[:16]])
            )
        assert answers == [(200, {"probabilities": expected(each[None]).tolist()}) for each in IMAGES[:16]]
        for body, message in (("{", "not JSON"), ("{}", '"image" is missing'), ('{"image": [1]}', "f32[1]")):
            status, answer = post(body)
            assert status == 400 and message in answer["error"]
    finally:
        serve.shutdown()
