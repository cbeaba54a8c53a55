"""Draws a scene in perspective, as a camera on the road would see it."""

import cmath
import random
from collections.abc import Callable
from functools import partial

from PIL import Image, ImageDraw, ImageEnhance

from egarsa.audit.vocabulary import Category
from scenes.scene import Scene

SIZE = 512
# Drawn at twice the size and reduced, which smooths the edges.
CANVAS = 2 * SIZE
FOCAL = 0.8 * CANVAS
NEAR_M, FAR_M = 2.0, 300.0

Colour = tuple[int, int, int]
Box = tuple[float, float, float, float]
CLOTHES = [(220, 40, 50), (240, 170, 20), (240, 240, 240), (150, 50, 170), (30, 90, 200), (240, 100, 150)]


class Drawing:
    """Positions are in metres: x to the right of the centreline, z ahead, y up."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.rng = rng = random.Random(scene.seed)
        self.image = Image.new("RGB", (CANVAS, CANVAS))
        self.pen = ImageDraw.Draw(self.image)
        self.horizon = CANVAS * rng.uniform(0.38, 0.46)
        self.camera_x, self.camera_y = rng.uniform(-0.5, 0.5), rng.uniform(2.3, 2.7)
        self.bend = rng.uniform(-0.002, 0.002)
        self.edge = rng.uniform(2.4, 2.9)
        self.standing: list[tuple[float, Callable[[float], None]]] = []

    def render(self) -> Image.Image:
        has, rng = self.scene.hazards.__contains__, self.rng
        side = rng.choice([-1, 1])
        self.landscape()
        if has(Category("embankment_safety")):
            self.water(side)
        self.road(not has(Category("shoulder_condition")), not has(Category("road_markings")))
        if has(Category("skid_resistance")):
            self.potholes()
        if self.scene.land_use == "residential":
            for z in range(18, 60, 9):
                self.stand(self.house, -side * rng.uniform(8, 11), z + rng.uniform(0, 3))
        if has(Category("roadside_severity")):
            for z in (7, 11, 16, 23, 32):
                self.stand(self.tree, -side * (self.edge + rng.uniform(0.5, 0.9)), z + rng.uniform(0, 1.5))
        if not has(Category("traffic_signs")):
            self.stand(self.sign, side * (self.edge + 0.5), rng.uniform(7, 8.5))
        if has(Category("bus_stoppage")):
            self.stand(self.bus, -1.2, rng.uniform(10, 13))
        if has(Category("pedestrian_facilities")):
            for x in rng.sample([-2.0, 0.7, 1.4, 2.1], rng.choice([2, 3])):
                self.stand(self.person, x, rng.uniform(5.5, 8))
        for distance, draw in sorted(self.standing, key=lambda item: -item[0]):
            draw(distance)
        small = self.image.resize((SIZE, SIZE), Image.Resampling.LANCZOS)
        return ImageEnhance.Brightness(small).enhance(rng.uniform(0.85, 1.12))

    def at(self, x: float, z: float, y: float = 0) -> tuple[float, float]:
        across = x + self.bend * z * min(z, 60) - self.camera_x
        return CANVAS / 2 + FOCAL * across / z, self.horizon + FOCAL * (self.camera_y - y) / z

    def box(self, x: float, z: float, half_width: float, bottom: float, top: float) -> Box:
        return (*self.at(x - half_width, z, top), *self.at(x + half_width, z, bottom))

    def shade(self, colour: Colour, by: int = 14) -> Colour:
        light = self.rng.randint(-by, by)
        red, green, blue = (max(0, min(255, c + light + self.rng.randint(-4, 4))) for c in colour)
        return red, green, blue

    def strip(self, x1: float, x2: float, colour: Colour, near: float = NEAR_M, far: float = FAR_M) -> None:
        steps = [near * (far / near) ** (i / 30) for i in range(31)]
        self.pen.polygon([self.at(x1, z) for z in steps] + [self.at(x2, z) for z in steps[::-1]], colour)

    def stand(self, draw: Callable[[float, float], None], x: float, z: float) -> None:
        self.standing.append((z, partial(draw, x)))

    def landscape(self) -> None:
        rng = self.rng
        sky = self.shade(rng.choice([(120, 175, 230), (175, 190, 205), (150, 195, 235)]))
        for y in range(int(self.horizon) + 1):
            self.pen.line((0, y, CANVAS, y), tuple(int(c + (235 - c) * y / self.horizon) for c in sky))
        for _ in range(rng.randint(0, 5)):
            x, top = rng.uniform(-100, CANVAS), rng.uniform(0, self.horizon - 150)
            self.pen.ellipse((x, top, x + rng.uniform(120, 260), top + rng.uniform(30, 55)), (240, 243, 246))
        for left in range(-20, CANVAS, 16):
            crown = (left, self.horizon - rng.uniform(6, 22), left + 34, self.horizon + 10)
            self.pen.ellipse(crown, self.shade((85, 120, 95)))
        field = self.shade(rng.choice([(95, 160, 60), (120, 165, 70), (75, 140, 65)]))
        self.pen.rectangle((0, self.horizon, CANVAS, CANVAS), field)
        for z in (5, 8, 13, 22, 40):
            self.strip(-200, 200, self.shade(field), z, z * rng.uniform(1.1, 1.4))

    def water(self, side: int) -> None:
        bank = self.edge + 1.0
        self.strip(side * bank, side * 200, self.shade((50, 125, 195)))
        self.strip(side * bank, side * (bank + 0.4), self.shade((95, 70, 45)))
        for _ in range(40):
            x, z = side * (bank + self.rng.uniform(1.5, 16)), self.rng.uniform(7, 40)
            self.pen.line((*self.at(x - 0.4, z), *self.at(x + 0.4, z)), (185, 220, 240), 3)

    def road(self, shoulders: bool, markings: bool) -> None:
        if shoulders:
            self.strip(-self.edge - 1.0, self.edge + 1.0, self.shade((215, 175, 130)))
        self.strip(-self.edge, self.edge, self.shade((105, 105, 110), 20))
        if markings:
            paint = self.shade((245, 245, 240), 8)
            for x in (-self.edge + 0.2, self.edge - 0.2):
                self.strip(x - 0.08, x + 0.08, paint)
            start = self.rng.uniform(2.5, 3.8)
            for dash in range(25):
                self.strip(-0.09, 0.09, paint, start + 4 * dash, start + 4 * dash + 2.4)

    def potholes(self) -> None:
        for _ in range(self.rng.randint(5, 8)):
            x, z = self.rng.uniform(-1.9, 1.9), self.rng.uniform(3.8, 7.5)
            radius = self.rng.uniform(0.25, 0.45)
            outline = [cmath.rect(self.rng.uniform(0.7, 1.1) * radius, i * cmath.tau / 11) for i in range(11)]
            for scale, colour in ((1.25, (150, 130, 105)), (1.0, (40, 32, 28))):
                self.pen.polygon([self.at(x + scale * p.real, z + scale * p.imag) for p in outline], colour)

    def tree(self, x: float, z: float) -> None:
        self.pen.rectangle(self.box(x, z, 0.26, 0, 4), self.shade((85, 55, 35)))
        for _ in range(7):
            across, up = self.rng.uniform(-1, 1), self.rng.uniform(3.5, 5)
            self.pen.ellipse(self.box(x + across, z, 0.9, up, up + 1.6), self.shade((35, 100, 45), 20))

    def house(self, x: float, z: float) -> None:
        wall = self.rng.choice([(225, 205, 170), (190, 195, 200), (200, 130, 100)])
        self.pen.rectangle(self.box(x, z, 2.2, 0, 2.8), self.shade(wall))
        roof = [self.at(x - 2.7, z, 2.8), self.at(x, z, 4.5), self.at(x + 2.7, z, 2.8)]
        self.pen.polygon(roof, self.shade((150, 70, 55)))
        self.pen.rectangle(self.box(x - 0.9, z, 0.45, 0, 2), (70, 50, 40))
        self.pen.rectangle(self.box(x + 1, z, 0.5, 1.1, 2), (60, 80, 100))

    def sign(self, x: float, z: float) -> None:
        self.pen.rectangle(self.box(x, z, 0.05, 0, 2.6), (70, 70, 75))
        for half, colour in ((0.75, (215, 25, 30)), (0.46, (250, 250, 250))):
            corners = [(-half, -0.58 * half), (half, -0.58 * half), (0, 1.15 * half)]
            self.pen.polygon([self.at(x + across, z, 2.9 + up) for across, up in corners], colour)
        self.pen.rectangle(self.box(x, z, 0.04, 2.85, 3.15), (20, 20, 20))
        self.pen.ellipse(self.box(x, z, 0.05, 2.69, 2.79), (20, 20, 20))

    def bus(self, x: float, z: float) -> None:
        body = self.shade(self.rng.choice([(205, 45, 40), (240, 190, 30), (235, 120, 30)]))
        for wheel in (-0.85, 0.85):
            self.pen.rectangle(self.box(x + wheel, z, 0.2, 0, 0.6), (20, 20, 20))
        self.pen.rounded_rectangle(self.box(x, z, 1.2, 0.35, 3.3), 14, body)
        self.pen.rounded_rectangle(self.box(x, z, 1.0, 1.9, 2.9), 8, (45, 65, 85))
        self.pen.rectangle(self.box(x, z, 1.2, 0.35, 0.6), (50, 50, 50))
        self.pen.rectangle(self.box(x, z, 1.2, 1.45, 1.65), (240, 240, 240))
        for lamp in (-0.9, 0.9):
            self.pen.ellipse(self.box(x + lamp, z, 0.14, 0.85, 1.15), (255, 235, 190))

    def person(self, x: float, z: float) -> None:
        shirt, skin = self.shade(self.rng.choice(CLOTHES)), self.shade((175, 120, 85))
        for side in (-1, 1):
            self.pen.rectangle(self.box(x + side * 0.11, z, 0.08, self.rng.uniform(0, 0.1), 0.9), (30, 35, 70))
            self.pen.rounded_rectangle(self.box(x + side * 0.28, z, 0.05, 0.8, 1.42), 5, skin)
        self.pen.rounded_rectangle(self.box(x, z, 0.23, 0.82, 1.48), 10, shirt)
        self.pen.ellipse(self.box(x, z, 0.14, 1.47, 1.8), skin)
        self.pen.chord(self.box(x, z, 0.145, 1.52, 1.82), 180, 360, (25, 20, 20))


def draw(scene: Scene) -> Image.Image:
    return Drawing(scene).render()
