"""Draws the sample student's records: `python -m scenes.corpus FOLDER`."""

import random
import sys
from pathlib import Path

from egarsa.audit.vocabulary import LEVELS
from egarsa.dataset.records import Record, Task
from egarsa.io.jsonl import write_rows
from scenes.drawing import draw
from scenes.scene import random_scene

COUNTS = {"train": 300, "val": 30, "test": 100}


def draw_corpus(folder: Path, counts: dict[str, int]) -> None:
    """Writes records.jsonl, and shuffled.jsonl: the test labels, each with another scene's image."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    records = []
    for split, count in counts.items():
        for index in range(count):
            name = f"{split}-{index:03}"
            scene = random_scene(name, LEVELS[index % 3])
            draw(scene).save(folder / "images" / f"{name}.jpg", quality=88)
            where = {"record_id": name, "image": f"images/{name}.jpg", "location": name, "split": split}
            records.append(
                Record.model_validate(where | {"source": "drawn", "tasks_available": list(Task)} | scene.labels())
            )
    write_rows(folder / "records.jsonl", records)

    test = [record for record in records if record.split == "test"]
    random.Random(0).shuffle(test)
    shuffled = [record.model_copy(update={"image": test[i - 1].image}) for i, record in enumerate(test)]
    write_rows(folder / "shuffled.jsonl", shuffled)


if __name__ == "__main__":
    draw_corpus(Path(sys.argv[1]), COUNTS)
