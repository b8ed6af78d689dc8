"""A client of Snowpipe Streaming that goes on from its offset token, while the server is killed."""

import contextlib
import json
import random
import threading
import time

import requests
from harness import Server, setting

PIPE = "databases/snowmelt/schemas/public/pipes/t-streaming"


def send(db, channel, draw, stop, sent):
    """Its input is the numbers from 0. It ends only once it knows what has arrived."""
    while channel not in sent:
        with contextlib.suppress(requests.RequestException):
            opened = db.request("PUT", f"/v2/streaming/{PIPE}/channels/{channel}").json()
            done = int(opened["channel_status"]["last_committed_offset_token"] or 0)
            answer = opened
            while not stop.is_set():
                end = done + draw.randint(1, 50)
                rows = "".join(json.dumps({"channel": channel, "n": n}) + "\n" for n in range(done, end))
                tokens = {"continuationToken": answer["next_continuation_token"], "endOffsetToken": end}
                answer = db.request(
                    "POST", f"/v2/streaming/data/{PIPE}/channels/{channel}/rows", params=tokens, data=rows
                ).json()
                done = end
            sent[channel] = done
        time.sleep(0.02)


def test_each_row_arrives_once(tmp_path):
    draw, stop, sent = random.Random(setting("SEEDS", 1)), threading.Event(), {}
    with Server(tmp_path / "db") as db:
        db("CREATE TABLE t (channel STRING, n INT)")
        clients = [
            threading.Thread(target=send, args=(db, name, random.Random(name), stop, sent), daemon=True)
            for name in "ab"
        ]
        for client in clients:
            client.start()
        for _ in range(setting("KILLS", 25)):
            time.sleep(draw.uniform(0, 0.3))
            db.kill()
            db.start()
        stop.set()
        for client in clients:
            client.join()
        found = db("SELECT channel, COUNT(*), COUNT(DISTINCT n), MAX(n) + 1 FROM t GROUP BY 1 ORDER BY 1")
        assert found == [(name, *[str(sent[name])] * 3) for name in "ab"]
