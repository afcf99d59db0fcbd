"""A known failure, as a case file states it."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import model_validator

from trtmatrix.catalog.fields import Entry, Link, Pattern, VersionRange
from trtmatrix.vocabulary import DEFAULT_VARIANT, ExportMode, Frontend, Precision, Product, Stage


class Expectation(Entry):
    """Where a failure is known and what it looks like. All of it must match, so a new bug cannot hide behind it."""

    product: Product
    """Whose failure it is: torch for `export` and `verify`, else one of the two TensorRTs."""
    versions: VersionRange = ""
    """Releases of the product, such as ">=8.5,<8.6". A range with no end covers releases added later."""
    variants: tuple[str, ...] = (DEFAULT_VARIANT,)
    """Names or globs. "default" is the case's own form."""
    opsets: VersionRange = ""
    """Limits it to files of these opsets."""
    torch: VersionRange = ""
    """Limits a TensorRT failure to exports by these torch releases."""
    mode: ExportMode | None = None
    exporter: str = "*"
    """A glob over exporter names."""
    precision: Precision | None = None
    frontend: Frontend | None = None
    gpu: str = "*"
    """A glob over GPU names. A host without one is "none"."""

    outcome: Literal["fail", "crash", "timeout"] = "fail"
    stage: Stage
    message: Pattern | None = None
    """A regular expression to find in the line that names the cause."""
    error: tuple[float, float] | None = None
    """For wrong numbers: the lowest and highest error."""

    evidence: Literal["measured", "reported"]
    """Whether this project saw the failure, or only read of it."""
    reproduces: bool = True
    """False for a report that this case fails to show. It is then displayed, and not enforced."""
    link: Link | None = None
    note: str = ""

    @model_validator(mode="after")
    def _is_specific(self) -> Self:
        if (self.product == "torch") != self.stage.is_exporters:
            raise ValueError(f"stage '{self.stage}' cannot be a failure of '{self.product}'")
        if self.outcome == "fail" and not self.message and self.error is None:
            raise ValueError("needs 'message' or 'error', or any other failure at that stage would count as known")
        if self.error is not None and not 0 <= self.error[0] <= self.error[1]:
            raise ValueError("'error' is [lowest, highest]")
        return self
