"""What a user would script in place of each subcommand: `script_peers.py COMMAND FILE`."""

import sys

import numpy as np
import polars as pl

import numpy_peers as plain


def main(command: str, file: str) -> object:
    table = pl.read_csv(file)
    X, groups = table.drop("group").to_numpy(), table["group"].to_numpy()
    if command == "test":
        return plain.permutation_test(*(plain.euclidean(v, v) for v in X.T), 199)
    if command == "screen":
        return np.argsort(plain.against_one(X[:, 1:], X[:, 0]))
    if command == "screen by dcor":
        import dcor

        y, *columns = X.T.copy()
        return np.argsort([dcor.distance_correlation(x, y, method="avl") for x in columns])
    if command == "network":
        return np.argpartition(plain.column_products(X, X), -6)
    base = X[groups == 0]
    pools = (np.concatenate([X[groups == g], base]) for g in range(1, groups.max() + 1))
    return [plain.label_test(plain.euclidean(v, v), len(v) - len(base), 999) for v in pools]


if __name__ == "__main__":
    print(main(*sys.argv[1:]))
