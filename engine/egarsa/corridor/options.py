"""How roads are read and sampled."""

from dataclasses import dataclass

from egarsa.errors import InputError


@dataclass(frozen=True)
class RoadOptions:
    layer: str | None = None
    where: str | None = None
    crs: str | None = None
    # Features that share its value are one road. Without it, each feature is a road.
    road_field: str | None = None
    spacing_m: float = 50.0
    segment_m: float = 100.0
    max_offset_m: float = 25.0
    # Features with no road id are one road where they meet end to end without a branch.
    join: bool = False
    # Holds each feature's start chainage.
    start_field: str | None = None
    reverse: bool = False
    # Where the roads are a reprojected copy: the original's CRS, for exports; and its file, which none may replace.
    export_crs: str | None = None
    copy_of: str | None = None

    def __post_init__(self) -> None:
        lengths = {"spacing": self.spacing_m, "segment length": self.segment_m, "offset": self.max_offset_m}
        for name, metres in lengths.items():
            if not 1 <= metres <= 100_000:
                hint = f" {metres:g} degrees are about {metres * 111_000:,.0f} m." if 0 < metres < 0.1 else ""
                raise InputError(f"The {name} is in metres, whatever the CRS: from 1 to 100,000, not {metres:g}.{hint}")
