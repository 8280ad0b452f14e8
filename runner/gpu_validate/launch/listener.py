"""Turn an agent's output into a transcript."""

import re
import time
from typing import Any

from gpu_validate.launch.order import Watcher
from gpu_validate.launch.transcript import Obstacle, Transcript
from gpu_validate_suites.agent.handover import MARKER
from gpu_validate_suites.agent.wire import Decoder, Tail


class Listener:
    def __init__(self, name: str, nonce: str, watcher: Watcher) -> None:
        self.transcript = Transcript(name)
        self.greeted_at: float | None = None
        self.ending: str | None = None  # from the agent's last frame: finished or deadline
        self.errors = Tail()
        self._decoder = Decoder(nonce)
        self._watcher = watcher

    def feed(self, data: bytes) -> None:
        for frame in self._decoder.feed(data):
            self._take(frame)

    @property
    def output(self) -> str:
        """The end of all that was printed beside the frames."""
        noise = re.sub(f"{MARKER}.*\n?", "", str(self._decoder.noise)).strip()
        return "\n".join(filter(None, [noise, str(self.errors)]))

    @property
    def python_version(self) -> str | None:
        """Known as soon as an interpreter has started, however old."""
        match = re.search(rf"{MARKER}(\d+\.\d+\S*)", str(self._decoder.noise))
        return match[1] if match else None

    def obstacle(self, how_it_ended: str) -> Obstacle | None:
        """What the stream itself says went wrong, once it is over."""
        version = self.python_version
        if self.ending == "deadline":
            return Obstacle("deadline", "the target did not finish in time")
        if self._decoder.damaged:
            return Obstacle("stream-cut", "part of the agent's output arrived damaged", self.output)
        if self.ending:
            return None
        if self.greeted_at is not None:
            return Obstacle("stream-cut", f"the agent's output stopped early: {how_it_ended}", self.output)
        if version and tuple(map(int, re.findall(r"\d+", version)[:2])) < (3, 8):
            return Obstacle("python-too-old", f"the target's Python is {version}")
        return Obstacle("never-connected", f"the agent never answered: {how_it_ended}", self.output)

    def _take(self, frame: dict[str, Any]) -> None:
        transcript = self.transcript
        match frame["type"]:
            case "hello":
                self.greeted_at = time.monotonic()
                transcript.python, transcript.node = frame["python"], frame["node"]
            case "facts":
                transcript.facts.setdefault(frame["key"], {}).update(frame["values"])
            case "plan":
                transcript.planned.update((check["id"], check) for check in frame["checks"])
            case "begin":
                transcript.running[frame["check"]["id"]] = frame["check"]
                self._watcher.activity(transcript.name, frame["check"]["id"], self._share_done())
            case "progress":
                self._watcher.activity(transcript.name, frame["id"], frame["share"])
            case "result":
                self._record(frame["result"])
            case "bye":
                self.ending = frame["ending"]

    def _record(self, result: Any) -> None:
        self.transcript.running.pop(result["id"], None)
        # Each worker of a back end repeats its import, and a later pass must not hide an earlier failure.
        earlier = self.transcript.results.get(result["id"])
        if earlier is None or earlier["status"] == "passed":
            self.transcript.results[result["id"]] = result

    def _share_done(self) -> float | None:
        planned = self.transcript.planned
        return min(1.0, len(self.transcript.results) / len(planned)) if planned else None
