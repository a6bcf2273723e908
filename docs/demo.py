"""Simulates a cohort with three planted variants, and scans it with the command."""

import subprocess
import sys
from pathlib import Path

import numpy as np

SAMPLES, VARIANTS, CHROMOSOMES = 4000, 22_000, 22
FOLDER = Path("build/demo")
#: The name, allele frequency and effect of each.
PLANTED = {
    2500: ("additive_locus", 0.4, lambda x, y: y + 0.22 * x),
    9300: ("recessive_locus", 0.1, lambda x, y: y + 1.4 * (x == 2)),
    16_700: ("spread_locus", 0.5, lambda x, y: y * 1.25 ** (x - 1)),
}

rng = np.random.default_rng(0)
FOLDER.mkdir(parents=True, exist_ok=True)
trait = rng.normal(size=SAMPLES)
with (FOLDER / "cohort.bed").open("wb") as bed, (FOLDER / "cohort.bim").open("w") as bim:
    bed.write(b"\x6c\x1b\x01")
    for k in range(VARIANTS):
        name, frequency, effect = PLANTED.get(k, (f"snp{k}", rng.uniform(0.01, 0.5), None))
        copies = (rng.random((2, SAMPLES), np.float32) < frequency).sum(axis=0)
        if effect:
            trait = effect(copies, trait)
        # A bed holds four calls a byte, with the codes 3, 2 and 0 for 0, 1 and 2 copies.
        codes = np.array([3, 2, 0])[copies].reshape(-1, 4)
        bed.write((codes @ [1, 4, 16, 64]).astype(np.uint8).tobytes())
        chromosome, place = divmod(k, VARIANTS // CHROMOSOMES)
        print(chromosome + 1, name, 0, 100_000 * (place + 1), "A", "G", file=bim)
(FOLDER / "cohort.fam").write_text("".join(f"0 p{k} 0 0 0 NA\n" for k in range(SAMPLES)))
rows = "".join(f"p{k}\t{value:.4f}\n" for k, value in enumerate(trait))
(FOLDER / "traits.tsv").write_text("IID\theight\n" + rows)

command = (
    f"depstat gwas {FOLDER}/cohort.bed --pheno {FOLDER}/traits.tsv --pheno-name height "
    f"--out {FOLDER}/height.tsv --plot --top 5 --force"
)
print(f"$ {command}", flush=True)
subprocess.run([sys.executable, "-m", *command.split()], check=True)
print("\nP finds all three planted variants, and EFFECT gives the kind of each.")
print("P_ADD, the usual regression, finds only the additive one.")
print(f"The Manhattan and QQ plots are in {FOLDER}/height.png.")
