"""Simulates a cohort with three planted variants, and scans it with the command."""

import subprocess
import sys
from pathlib import Path

import numpy as np

SAMPLES, VARIANTS, CHROMOSOMES = 4000, 22_000, 22
FOLDER = Path("build/demo")
EFFECTS = {
    2500: ("variance_only", lambda x, y: y * 1.3 ** (x - 1)),
    9300: ("overdominant", lambda x, y: y + 0.4 * (x == 1)),
    16_700: ("additive", lambda x, y: y + 0.2 * x),
}

rng = np.random.default_rng(0)
FOLDER.mkdir(parents=True, exist_ok=True)
trait = rng.normal(size=SAMPLES)
with (FOLDER / "cohort.bed").open("wb") as bed, (FOLDER / "cohort.bim").open("w") as bim:
    bed.write(b"\x6c\x1b\x01")
    for k in range(VARIANTS):
        name, effect = EFFECTS.get(k, (f"snp{k}", None))
        frequency = 0.5 if effect else rng.uniform(0.01, 0.5)
        copies = (rng.random((2, SAMPLES), np.float32) < frequency).sum(axis=0)
        if effect:
            trait = effect(copies, trait)
        # A bed holds four calls a byte, with the codes 3, 2 and 0 for 0, 1 and 2 copies.
        codes = np.array([3, 2, 0])[copies].reshape(-1, 4)
        bed.write((codes @ [1, 4, 16, 64]).astype(np.uint8).tobytes())
        chromosome, place = divmod(k, VARIANTS // CHROMOSOMES)
        print(chromosome + 1, name, 0, 1000 * (place + 1), "A", "G", file=bim)
(FOLDER / "cohort.fam").write_text("".join(f"0 p{k} 0 0 0 NA\n" for k in range(SAMPLES)))
rows = "".join(f"p{k}\t{value:.4f}\n" for k, value in enumerate(trait))
(FOLDER / "traits.tsv").write_text("IID\theight\n" + rows)

command = (
    f"depstat gwas {FOLDER}/cohort.bed --pheno {FOLDER}/traits.tsv --pheno-name height "
    f"--out {FOLDER}/height.tsv --plot --top 5 --force"
)
print(f"$ {command}", flush=True)
subprocess.run([sys.executable, "-m", *command.split()], check=True)
print("\nP finds all three planted variants. P_ADD, the usual regression, finds the additive one.")
print(f"The Manhattan and QQ plots are in {FOLDER}/height.png.")
