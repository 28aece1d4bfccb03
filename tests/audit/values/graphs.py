import operator
from typing import Annotated, Any, TypedDict


class Open(TypedDict, total=False):
    data: Any
    copy: Any
    total: Annotated[int, operator.add]
    rows: Annotated[list, operator.add]
