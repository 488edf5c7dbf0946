import json
import os
import re
import socket
from pathlib import Path

TUTORIAL = Path(__file__).resolve().parents[2] / "docs/tutorial.md"


def test_its_commands_work(bivy):
    script = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    path = f"{bivy.program.parent}:{os.environ['PATH']}"
    output = bivy.start_command(["bash", "-ec", script + "wait"], PATH=path, PORT=port, no_proxy="*").finish(0)
    (answer,) = json.loads(re.search(r'\{"predictions".*', output)[0])["predictions"]
    assert (answer["prediction"], answer["probability_yes"] > 0.9) == ("yes", True)
