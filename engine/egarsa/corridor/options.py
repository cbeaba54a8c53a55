"""How roads are read and sampled."""

from dataclasses import dataclass

from egarsa.errors import InputError
from egarsa.options import documented, option


@documented
@dataclass(frozen=True)
class RoadOptions:
    """How a road layer is read, and where its stations and segments lie."""

    layer: str | None = option(None, "The layer, if the file has several.")
    where: str | None = option(None, "An SQL condition that chooses features.")
    crs: str | None = option(None, "The roads' CRS, if the file's is missing or wrong.")
    encoding: str | None = option(None, "The encoding of a shapefile that has no .cpg, such as cp1252 or gbk.")
    road_field: str | None = option(None, "Features that share this field's value are one road.")
    spacing_m: float = option(50.0, "Metres between stations.", "--spacing")
    segment_m: float = option(100.0, "Metres in a segment.", "--segment")
    max_offset_m: float = option(25.0, "The most metres from camera to centreline.", "--max-offset")
    join: bool = option(False, "Join features with no road id that meet end to end.")
    start_field: str | None = option(
        None, "The field with each feature's start chainage, or M for the lines' M values."
    )
    reverse: bool = option(False, "Run the chainage from each road's other end.")
    export_crs: str | None = option(None, "If the roads are a reprojected copy, the original's CRS.", hidden=True)
    copy_of: str | None = option(None, "If the roads are a copy, the original file, which is kept safe.", hidden=True)

    def __post_init__(self) -> None:
        lengths = {"spacing": self.spacing_m, "segment length": self.segment_m, "offset": self.max_offset_m}
        for name, metres in lengths.items():
            if not 1 <= metres <= 100_000:
                hint = f" {metres:g} degrees are about {metres * 111_000:,.0f} m." if 0 < metres < 0.1 else ""
                raise InputError(f"The {name} is in metres, whatever the CRS: from 1 to 100,000, not {metres:g}.{hint}")
