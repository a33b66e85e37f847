"""Ranges that a recipe's numbers are checked against."""

from typing import Annotated

from msgspec import Meta

LARGE = 1e12

Positive = Annotated[float, Meta(gt=0, le=LARGE)]
NonNegative = Annotated[float, Meta(ge=0, le=LARGE)]
Share = Annotated[float, Meta(ge=0, le=1)]
InnerShare = Annotated[float, Meta(gt=0, lt=1)]
Count = Annotated[int, Meta(ge=0)]
PositiveCount = Annotated[int, Meta(ge=1)]
