"""LitServe's model, in a module of its own because its worker process imports it by name."""

from typing import Any

import litserve

from benchmarks.serving.peer import Signature


class Api(litserve.LitAPI):
    def setup(self, device: str) -> None:
        self.signature = Signature()

    def predict(self, x: Any) -> Any:
        return self.signature.predict_all(x) if type(x) is list else self.signature.predict(x)
