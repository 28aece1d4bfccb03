"""Acting a quarter out. It needs LangChain, which Twice itself does not."""

import random
import sqlite3
import tarfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from twice_audit.cases import FILE_NAME
from twice_samples.quarter import RECORDED
from twice_samples.quarter.apps import App
from twice_samples.quarter.exports import write_exports
from twice_samples.quarter.shop import BEGINNING, Order, Shop
from twice_samples.quarter.stories import ORDINARY, UNUSUAL, Sale, Truth, limit_in
from twice_samples.quarter.style import Style
from twice_samples.recording import CHECKPOINTS

_POLICY = '\n[[approval]]\nkind = "refund"\nabove = "{}"\ncurrency = "{}"\n'


class Told(NamedTuple):
    story: str
    order: Order
    threads: tuple[str, ...]
    truth: Truth


def record_quarter(folder: Path, style: Style, *, ordinary: int = 0, seed: int = 0) -> list[Told]:
    """Makes a case of every unusual story and so many ordinary ones, and returns the truth."""
    chance, shop, told = random.Random(seed), Shop(), []
    stories = [*UNUSUAL, *chance.choices(ORDINARY, k=ordinary)]
    chance.shuffle(stories)
    folder.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(folder / CHECKPOINTS, check_same_thread=False)) as database:
        database.execute("PRAGMA synchronous = OFF")
        app = App(shop, style, database)
        for story in stories:
            shop.now = BEGINNING + timedelta(seconds=chance.randrange(5 * 86_400, 82 * 86_400))
            sale = Sale(shop, app, chance, chance.choice(style.currencies))
            truth = story(sale) or Truth()
            told.append(Told(story.__name__, sale.order, tuple(sale.threads), truth))
        database.execute("PRAGMA journal_mode = DELETE")
    settings = [f'[evidence]\ncheckpoints = ["{CHECKPOINTS}"]\n']
    for name in write_exports(shop, style.export, folder):
        settings.append(f'\n[[provider_log]]\npath = "{name}"\n')
    settings += (_POLICY.format(limit_in(code), code) for code in style.currencies)
    (folder / FILE_NAME).write_text("".join(settings), "utf-8")
    return told


def record_for_the_demo(folder: Path) -> list[Told]:
    return record_quarter(folder, Style(), ordinary=44)


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


if __name__ == "__main__":
    with TemporaryDirectory() as made, tarfile.open(RECORDED, "w:xz") as archive:
        record_for_the_demo(Path(made))
        for file in sorted(Path(made).iterdir()):
            archive.add(file, file.name, filter=_anonymous)
