"""A running `bivy serve`."""

import http.client
import json
import re


class Server:
    def __init__(self, bivy, run, *options, **variables):
        self.command = bivy.start("serve", run, "--port", 0, "--name", "m", *options, **variables)
        self.port = int(self.command.wait_until(lambda: re.search(r"Serving at \S+?:(\d+)/", self.command.output()))[1])

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def ask(self, path, body=None, headers=None, over=None):
        """Gives the status and the answer. A body that is not bytes goes as JSON."""
        connection = over or self.connect()
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, data, headers or {})
        response = connection.getresponse()
        answer = response.read().decode()
        if over is None:
            connection.close()
        return response.status, json.loads(answer) if "json" in response.getheader("Content-Type", "") else answer

    def predict(self, instances, **options):
        status, answer = self.ask("/v1/models/m:predict", {"instances": instances}, **options)
        assert status == 200, answer
        return answer["predictions"]

    def metric(self, name):
        return float(re.search(rf"^bivy_{re.escape(name)} (\S+)", self.ask("/metrics")[1], re.MULTILINE)[1])
