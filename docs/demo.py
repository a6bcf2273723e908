"""Screens a simulation with planted effects, by distance correlation and by Pearson's r."""

import time

import numpy as np

import depstat as ds

ROWS, COLUMNS = 2000, 5000

rng = np.random.default_rng(0)
X = rng.normal(size=(ROWS, COLUMNS))
effects = {
    10: ("linear", X[:, 10]),
    200: ("threshold", 2.0 * (X[:, 200] > 0)),
    1500: ("U-shaped", X[:, 1500] ** 2),
    3000: ("periodic", 2 * np.cos(2 * X[:, 3000])),
    4200: ("spread only", 5 * (X[:, 4200] > 0) * rng.normal(size=ROWS)),
}
y = sum(effect for _, effect in effects.values()) + rng.normal(size=ROWS)

start = time.perf_counter()
result = ds.screen(X, y)
seconds = time.perf_counter() - start
pearson = abs((X - X.mean(axis=0)).T @ y) / (ROWS * X.std(axis=0) * y.std())

dcor_rank = result.top(COLUMNS).columns.argsort() + 1
pearson_rank = (-pearson).argsort().argsort() + 1
print(f"Screened {COLUMNS:,} columns of {ROWS:,} rows in {1000 * seconds:.0f} ms.\n")
print("column  planted effect   dCor  rank    |r|  rank")
for k, (name, _) in effects.items():
    print(
        f"{k:6}  {name:14}  {result.statistic[k]:.3f} {dcor_rank[k]:5}"
        f"  {pearson[k]:.3f} {pearson_rank[k]:5}"
    )
planted = len(effects)
found = [(rank[list(effects)] <= planted).sum() for rank in (dcor_rank, pearson_rank)]
print(f"\ndCor finds {found[0]} of {planted} in its top {planted}, and Pearson {found[1]}.")
