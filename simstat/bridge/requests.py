"""Answering R's requests, with Python's errors and warnings as R's conditions."""

import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from simstat.bridge import wire
from simstat.bridge.wire import Message

#: Rises with any change to the messages; ``r-package/R/engine.R`` holds the same number.
PROTOCOL = 3
Operations = Mapping[str, Callable[..., Any]]


def answer(operations: Operations, request: Any, read: Callable[[Any], Message]) -> Message:
    """Run ``request["operation"]``. Never raises, since rpy2 would hand R a bare NULL."""
    reply: Message = {}
    with warnings.catch_warnings(record=True) as caught:
        try:
            request = read(request)
            if request["protocol"] != PROTOCOL:
                raise ImportError(
                    "the R package and the Python engine are of different versions; "
                    "run simstat::install_engine() on the source of this R package"
                )
            run = operations[request["operation"]]
            reply["value"] = wire.plain(run(**request["arguments"] or {}))
        except KeyboardInterrupt:
            reply["interrupted"] = True
        except Exception as error:
            reply["error"] = _condition(error)
    return reply | {"warnings": [_condition(warning.message) for warning in caught]}


def _condition(error: Any) -> Message:
    """The message, and R classes from the Python ones: ValueError gives simstat_value_error."""
    kinds = [k.__name__ for k in type(error).__mro__ if k.__name__.endswith(("Error", "Warning"))]
    classes = ["simstat" + re.sub("([A-Z]+)", r"_\1", kind).lower() for kind in kinds]
    return {"message": str(error) or type(error).__name__, "classes": classes}
