"""What a scene holds, and the audit that follows from it."""

import random
from dataclasses import dataclass
from typing import Any

from egarsa.audit.vocabulary import Category, Risk, counting_rule


@dataclass(frozen=True)
class Finding:
    severity: Risk
    name: str
    observation: str
    remedy: str


# In the order in which an audit lists them: the severe ones first.
FINDINGS = {
    Category("pedestrian_facilities"): Finding(
        Risk.HIGH, "People walking on the road", "They share the lane with traffic.", "Build a footpath."
    ),
    Category("embankment_safety"): Finding(
        Risk.HIGH, "Water beside the road", "A steep bank has no barrier.", "Install a guardrail."
    ),
    Category("roadside_severity"): Finding(
        Risk.HIGH, "Trees at the road edge", "Large trunks stand in the clear zone.", "Shield the trees."
    ),
    Category("bus_stoppage"): Finding(
        Risk.MEDIUM, "Bus stopped in the lane", "There is no bay for boarding.", "Provide a bus bay."
    ),
    Category("road_markings"): Finding(
        Risk.MEDIUM, "No road markings", "No centre or edge line is visible.", "Paint the lines."
    ),
    Category("shoulder_condition"): Finding(
        Risk.MEDIUM, "Missing shoulder", "Grass grows up to the pavement.", "Add hard shoulders."
    ),
    Category("skid_resistance"): Finding(
        Risk.MEDIUM, "Potholes", "The surface is broken and loose.", "Repair the surface."
    ),
    Category("traffic_signs"): Finding(
        Risk.LOW, "Warning sign absent", "Nothing warns drivers of the road ahead.", "Put up signs."
    ),
}
SEVERE = [category for category, finding in FINDINGS.items() if finding.severity is Risk.HIGH]
LESSER = [category for category in FINDINGS if category not in SEVERE]
PLACES = {
    "agricultural": "A paved rural road runs through open fields.",
    "residential": "A paved rural road passes the houses of a village.",
}


@dataclass(frozen=True)
class Scene:
    hazards: tuple[Category, ...]
    land_use: str
    # Decides everything that is no hazard: light, colours, curve, and where things stand.
    seed: str

    @property
    def risk(self) -> Risk:
        return counting_rule(FINDINGS[category].severity for category in self.hazards)

    def labels(self) -> dict[str, Any]:
        findings = {category: FINDINGS[category] for category in self.hazards}
        return {
            "location_description": PLACES[self.land_use],
            "road_type": "single carriageway",
            "land_use": self.land_use,
            "hazards": [
                {"name": f.name, "category": category, "observation": f.observation, "severity": f.severity}
                for category, f in findings.items()
            ],
            "critical_safety_issues": [f.name for f in findings.values() if f.severity is Risk.HIGH],
            "overall_risk_level": self.risk,
            "recommendation": " ".join(f.remedy for f in findings.values()),
        }


def random_scene(seed: str, risk: Risk) -> Scene:
    """A scene of that risk. Its lesser hazards are drawn apart from its severe ones, so they give no clue."""
    rng = random.Random(seed)
    severe = rng.choice([2, 2, 3]) if risk is Risk.HIGH else risk.rank
    chosen = rng.sample(SEVERE, severe) + rng.sample(LESSER, rng.choice([2, 2, 3, 3, 4]))
    return Scene(tuple(c for c in FINDINGS if c in chosen), rng.choice(list(PLACES)), f"{seed} drawing")
